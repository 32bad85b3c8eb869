/* The matrix kernels for NEON with the dot-product extension. */
#define WEIGHT_BYTES 1
#include "kernels/arm/matrix_primitives.h"

#include "kernels/matrix/simd/level.h"

void elk_matrix_init_neondot(elk_matrix_kernels *kernels)
{
    init_level(kernels);
}
