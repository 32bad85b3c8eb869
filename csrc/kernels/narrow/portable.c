/* The portable kernels for packed weights, on whatever vectors the compiler has. */
#define VECTOR_BYTES 16
#include "kernels/narrow/vectors.h"

enum { TILE_ROWS = 4, TILE_VECTORS = 2, PANEL_VECTORS = 2, PARTIAL_STEPS = 4 };

typedef int16_t partial __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t words __attribute__((vector_size(VECTOR_BYTES)));

INLINE partial begin_partial(uints sums)
{
    (void)sums;
    return (partial){0};
}

INLINE partial add_products(partial sums, uints weights, uints inputs)
{
    const partial even = (partial)((words)inputs << 8) >> 8, odd = (partial)inputs >> 8;
    return sums + even * ((partial)weights & 0xFF) + odd * ((partial)weights >> 8);
}

INLINE uints end_partial(uints sums, partial halves)
{
    return sums + (uints)(((ints)((uints)halves << 16) >> 16) + ((ints)halves >> 16));
}

INLINE uints load_short_scales(const uint8_t *from)
{
    uint16_t scales[LANES];
    memcpy(scales, from, sizeof scales);
    return (uints){scales[0], scales[1], scales[2], scales[3]};
}

INLINE floats multiply_add(floats a, floats b, floats c)
{
    return a * b + c;
}

INLINE floats clamp(floats value, floats low, floats high)
{
    const ints below = value<low, above = value> high;
    return (floats)((below & (ints)low) | (above & (ints)high) | (~(below | above) & (ints)value));
}

#include "kernels/narrow/level.h"

void elk_narrow_init_c(elk_narrow_kernels *kernels)
{
    init_level(kernels);
}
