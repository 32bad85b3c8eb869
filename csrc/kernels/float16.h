/* Conversions between float32 and float16, which is held as its bits. */
#ifndef ELK_KERNELS_FLOAT16_H
#define ELK_KERNELS_FLOAT16_H

#include <math.h>
#include <stdint.h>

/* The fields of a float16, and the value of its lowest bit when its exponent is 0 or 1. */
enum {
    ELK_HALF_SIGN = 0x8000,
    ELK_HALF_INFINITY = 0x7c00,
    ELK_HALF_NAN = 0x7e00,
    ELK_HALF_FRACTION_BITS = 10,
};
#define ELK_HALF_STEP 0x1p-24f

static inline float elk_half_to_float(uint16_t half)
{
    const int bits = half & (ELK_HALF_SIGN - 1), exponent = bits >> ELK_HALF_FRACTION_BITS;
    float magnitude = bits == ELK_HALF_INFINITY ? INFINITY : NAN;
    if (bits < ELK_HALF_INFINITY) {
        const int shift = exponent ? exponent - 1 : 0;
        magnitude =
            (float)(bits - (shift << ELK_HALF_FRACTION_BITS)) * (float)(1 << shift) * ELK_HALF_STEP;
    }
    return half & ELK_HALF_SIGN ? -magnitude : magnitude;
}

/* Rounds to nearest, with ties to even. */
static inline uint16_t elk_float_to_half(float value)
{
    const int sign = signbit(value) ? ELK_HALF_SIGN : 0;
    if (isnan(value)) return (uint16_t)(sign | ELK_HALF_NAN);
    if (fabsf(value) >= 0x1p16f) return (uint16_t)(sign | ELK_HALF_INFINITY);
    const float steps = fabsf(value) / ELK_HALF_STEP;
    const int shift =
        steps < (2 << ELK_HALF_FRACTION_BITS) ? 0 : ilogbf(steps) - ELK_HALF_FRACTION_BITS;
    return (uint16_t)(sign |
                      ((shift << ELK_HALF_FRACTION_BITS) + (int)rintf(ldexpf(steps, -shift))));
}

#endif
