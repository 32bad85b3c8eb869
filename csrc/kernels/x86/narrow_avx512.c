/* The kernels for packed weights on AVX-512BW. */
#define VECTOR_BYTES 64
#define HAS_VNNI 0
#include "kernels/x86/narrow_primitives.h"

#include "kernels/narrow/level.h"

void elk_narrow_init_avx512(elk_narrow_kernels *kernels)
{
    init_level(kernels);
}
