/* How a hybrid layer quantizes its float inputs as it runs. The choice of scale and zero point is
 * XNNPACK's, so that results follow LiteRT's default kernels. */
#ifndef ELK_KERNELS_MATRIX_ROW_CODING_H
#define ELK_KERNELS_MATRIX_ROW_CODING_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* How far some floats reach above and below zero, as the bits of floats that are not negative.
 * Those are in order as integers, with infinity and NaN last. */
typedef struct elk_extremes {
    int32_t above, below;
} elk_extremes;

static inline elk_extremes elk_join_extremes(elk_extremes a, elk_extremes b)
{
    return (elk_extremes){a.above > b.above ? a.above : b.above,
                          a.below > b.below ? a.below : b.below};
}

/* real = scale * (value - zero), for values from 0 to 255. */
typedef struct elk_row_coding {
    float scale, inverse;
    int32_t zero;
} elk_row_coding;

/* Adding this to a small float leaves the nearest integer in the low bits of the sum. */
#define ELK_ROUNDER 0x1.8p23f
#define ELK_ROUNDER_BITS UINT32_C(0x4b400000)

/* Rounds ties to even. The result is arbitrary unless `real` is within 2^22 of zero. */
static inline int32_t elk_round_small(float real)
{
    const float shifted = real + ELK_ROUNDER;
    uint32_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    return (int32_t)(bits - ELK_ROUNDER_BITS);
}

/* The quantized value less the zero point. */
static inline int32_t elk_steps_of(float real, elk_row_coding coding)
{
    const int32_t steps = elk_round_small(real * coding.inverse), most = UINT8_MAX - coding.zero;
    return steps < -coding.zero ? -coding.zero : steps > most ? most : steps;
}

/* An infinity or a NaN makes the scale NaN, and so every result. A range so narrow that its scale
 * would be subnormal counts as zeros. */
static inline elk_row_coding elk_coding_of(elk_extremes extremes)
{
    float above, below;
    memcpy(&above, &extremes.above, sizeof above);
    memcpy(&below, &extremes.below, sizeof below);
    const float half_range = 0.5f * above + 0.5f * below;
    if (!(half_range < INFINITY)) return (elk_row_coding){.scale = NAN};
    if (half_range < 0x1p-119f) return (elk_row_coding){0};
    const float inverse = 0.5f * UINT8_MAX / half_range;
    return (elk_row_coding){1 / inverse, inverse, elk_round_small(below * inverse)};
}

#endif
