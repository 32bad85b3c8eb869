/* The matrix kernels for c. */
#include "kernels/matrix.h"

void elk_matrix_init_c(elk_matrix_kernels *kernels)
{
    (void)kernels;
}
