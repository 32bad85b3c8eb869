/* The kernels for packed weights on AVX2 with FMA. */
#define VECTOR_BYTES 32
#define HAS_VNNI 0
#include "kernels/x86/narrow_primitives.h"

#include "kernels/narrow/level.h"

void elk_narrow_init_avx2(elk_narrow_kernels *kernels)
{
    init_level(kernels);
}
