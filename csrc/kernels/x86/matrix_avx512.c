/* The matrix kernels for AVX-512BW. */
#define VECTOR_BYTES 64
#define WEIGHT_BYTES 2
#include "kernels/x86/matrix_primitives.h"

#include "kernels/matrix/simd/level.h"

void elk_matrix_init_avx512(elk_matrix_kernels *kernels)
{
    init_level(kernels);
}
