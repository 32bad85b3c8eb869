/* The elementwise kernels for avx2. */
#include "kernels/elementwise.h"

void elk_elementwise_init_avx2(elk_elementwise_kernels *kernels)
{
    (void)kernels;
}
