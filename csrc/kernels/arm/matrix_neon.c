/* The matrix kernels for NEON. */
#define WEIGHT_BYTES 2
#include "kernels/arm/matrix_primitives.h"

#include "kernels/matrix/simd/level.h"

void elk_matrix_init_neon(elk_matrix_kernels *kernels)
{
    init_level(kernels);
}
