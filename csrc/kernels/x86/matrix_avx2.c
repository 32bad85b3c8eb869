/* The matrix kernels for AVX2 with FMA. */
#define VECTOR_BYTES 32
#define WEIGHT_BYTES 2
#include "kernels/x86/matrix_primitives.h"

#include "kernels/matrix/simd/level.h"

void elk_matrix_init_avx2(elk_matrix_kernels *kernels)
{
    init_level(kernels);
}
