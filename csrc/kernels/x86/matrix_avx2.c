/* The matrix kernels for avx2. */
#include "kernels/matrix.h"

void elk_matrix_init_avx2(elk_matrix_kernels *kernels)
{
    (void)kernels;
}
