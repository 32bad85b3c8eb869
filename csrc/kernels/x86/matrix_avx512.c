/* The matrix kernels for avx512. */
#include "kernels/matrix.h"

void elk_matrix_init_avx512(elk_matrix_kernels *kernels)
{
    (void)kernels;
}
