/* The element-wise kernels in portable C. */
#include "kernels/elementwise.h"

static void lookup(const uint8_t *input, uint8_t *output, size_t count, const uint8_t *table)
{
    for (size_t i = 0; i < count; i++) output[i] = table[input[i]];
}

void elk_elementwise_init_c(elk_elementwise_kernels *kernels)
{
    kernels->lookup = lookup;
}
