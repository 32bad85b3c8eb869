/* The matrix kernels for neondot. */
#include "kernels/matrix.h"

void elk_matrix_init_neondot(elk_matrix_kernels *kernels)
{
    (void)kernels;
}
