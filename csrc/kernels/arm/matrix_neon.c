/* The matrix kernels for neon. */
#include "kernels/matrix.h"

void elk_matrix_init_neon(elk_matrix_kernels *kernels)
{
    (void)kernels;
}
