/* The fixed-point rescaling of TFLite's reference kernels, defined for every argument. */
#ifndef ELK_KERNELS_FIXED_POINT_H
#define ELK_KERNELS_FIXED_POINT_H

#include <math.h>
#include <stdint.h>

/* The real number mantissa * 2^(exponent - 31). */
typedef struct elk_multiplier {
    int32_t mantissa; /* never negative */
    int32_t exponent; /* from -31 to 31 */
} elk_multiplier;

/* The mantissa is 0 or at least 2^30. Zero stands for a `real` that is negative, NaN or below
 * 2^-32, and the largest multiplier for one of 2^31 or more. */
static inline elk_multiplier elk_multiplier_from_real(double real)
{
    const elk_multiplier zero = {0, 0}, largest = {INT32_MAX, 31};
    if (!(real > 0)) return zero;
    if (isinf(real)) return largest;
    int exponent;
    int64_t mantissa = (int64_t)round(frexp(real, &exponent) * 0x1p31);
    if (mantissa > INT32_MAX) {
        mantissa /= 2;
        exponent++;
    }
    if (exponent < -31) return zero;
    return exponent > 31 ? largest : (elk_multiplier){(int32_t)mantissa, exponent};
}

static inline int elk_multiplier_left_shift(elk_multiplier multiplier)
{
    return multiplier.exponent > 0 ? multiplier.exponent : 0;
}

static inline int elk_multiplier_right_shift(elk_multiplier multiplier)
{
    return multiplier.exponent < 0 ? -multiplier.exponent : 0;
}

static inline int32_t elk_clamp(int64_t value, int32_t low, int32_t high)
{
    return value < low ? low : value > high ? high : (int32_t)value;
}

/* a * b / 2^31, with ties rounded up. The one product that overflows saturates. */
static inline int32_t elk_high_multiply(int32_t a, int32_t b)
{
    const int64_t product = ((int64_t)a * b + (INT64_C(1) << 30)) >> 31;
    return product > INT32_MAX ? INT32_MAX : (int32_t)product;
}

/* value / 2^shift, with ties rounded away from zero. `shift` is from 0 to 62. */
static inline int32_t elk_rounding_shift(int32_t value, int shift)
{
    if (shift == 0) return value;
    return (int32_t)((value + (INT64_C(1) << (shift - 1)) - (value < 0)) >> shift);
}

/* value * multiplier, rounded twice. The left shift wraps, as it does in TFLite. */
static inline int32_t elk_rescale(int32_t value, elk_multiplier multiplier)
{
    const int32_t shifted = (int32_t)((uint32_t)value << elk_multiplier_left_shift(multiplier));
    return elk_rounding_shift(elk_high_multiply(shifted, multiplier.mantissa),
                              elk_multiplier_right_shift(multiplier));
}

#endif
