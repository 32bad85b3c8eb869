/* The kernels for packed weights on NEON. */
#define HAS_DOT_PRODUCT 0
#include "kernels/arm/narrow_primitives.h"

#include "kernels/narrow/level.h"

void elk_narrow_init_neon(elk_narrow_kernels *kernels)
{
    init_level(kernels);
}
