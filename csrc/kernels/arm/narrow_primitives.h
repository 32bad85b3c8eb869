/* The primitives of narrow/level.h for 64-bit Arm. The including file defines HAS_DOT_PRODUCT as 0
 * or 1. Weights are below 128, so they serve as signed bytes. */
#ifndef ELK_KERNELS_ARM_NARROW_PRIMITIVES_H
#define ELK_KERNELS_ARM_NARROW_PRIMITIVES_H

#include <arm_neon.h>

#define VECTOR_BYTES 16
#include "kernels/narrow/vectors.h"

#if HAS_DOT_PRODUCT

enum { TILE_ROWS = 4, TILE_VECTORS = 4, PANEL_VECTORS = 4, PARTIAL_STEPS = 0 };

typedef uints partial;

INLINE partial begin_partial(uints sums)
{
    return sums;
}

/* With the intrinsic, GCC copies every sum to another register and back. */
INLINE partial add_products(partial sums, uints weights, uints inputs)
{
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(weights), "w"(inputs));
    return sums;
}

INLINE uints end_partial(uints sums, partial whole)
{
    (void)sums;
    return whole;
}

#else

enum { TILE_ROWS = 3, TILE_VECTORS = 4, PANEL_VECTORS = 4, PARTIAL_STEPS = 8 };

/* A lane for each product of the first two columns, and of the last two. */
typedef struct partial {
    int16x8_t low, high;
} partial;

INLINE partial begin_partial(uints sums)
{
    (void)sums;
    return (partial){vdupq_n_s16(0), vdupq_n_s16(0)};
}

INLINE partial add_products(partial sums, uints weights, uints inputs)
{
    __asm__("smlal %0.8h, %1.8b, %2.8b" : "+w"(sums.low) : "w"(weights), "w"(inputs));
    __asm__("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(sums.high) : "w"(weights), "w"(inputs));
    return sums;
}

INLINE uints end_partial(uints sums, partial products)
{
    return sums + (uints)vpaddq_s32(vpaddlq_s16(products.low), vpaddlq_s16(products.high));
}

#endif

INLINE uints load_short_scales(const uint8_t *from)
{
    return (uints)vmovl_u16(vreinterpret_u16_u8(vld1_u8(from)));
}

INLINE floats multiply_add(floats a, floats b, floats c)
{
    return (floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

INLINE floats clamp(floats value, floats low, floats high)
{
    return (floats)vminq_f32(vmaxq_f32((float32x4_t)value, (float32x4_t)low), (float32x4_t)high);
}

#endif
