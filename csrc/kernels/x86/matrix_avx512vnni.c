/* The matrix kernels for avx512vnni. */
#include "kernels/matrix.h"

void elk_matrix_init_avx512vnni(elk_matrix_kernels *kernels)
{
    (void)kernels;
}
