/* The elementwise kernels for neon. */
#include "kernels/elementwise.h"

void elk_elementwise_init_neon(elk_elementwise_kernels *kernels)
{
    (void)kernels;
}
