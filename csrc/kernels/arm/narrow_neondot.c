/* The kernels for packed weights on NEON with the dot-product extension. */
#define HAS_DOT_PRODUCT 1
#include "kernels/arm/narrow_primitives.h"

#include "kernels/narrow/level.h"

void elk_narrow_init_neondot(elk_narrow_kernels *kernels)
{
    init_level(kernels);
}
