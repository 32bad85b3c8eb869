/* The elementwise kernels for avx512. */
#include "kernels/elementwise.h"

void elk_elementwise_init_avx512(elk_elementwise_kernels *kernels)
{
    (void)kernels;
}
