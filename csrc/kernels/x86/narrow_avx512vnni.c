/* The kernels for packed weights on AVX-512 VNNI. */
#define VECTOR_BYTES 64
#define HAS_VNNI 1
#include "kernels/x86/narrow_primitives.h"

#include "kernels/narrow/level.h"

void elk_narrow_init_avx512vnni(elk_narrow_kernels *kernels)
{
    init_level(kernels);
}
