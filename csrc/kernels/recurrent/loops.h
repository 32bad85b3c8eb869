/* The recurrent kernels that are plain loops. Each level compiles them with its own instructions,
 * so they keep to the 32-bit arithmetic that compilers vectorise. */
#ifndef ELK_KERNELS_RECURRENT_LOOPS_H
#define ELK_KERNELS_RECURRENT_LOOPS_H

#include <string.h>

#include "kernels/recurrent/recurrent.h"

static inline int32_t clamp_32(int32_t value, int32_t low, int32_t high)
{
    const int32_t raised = value < low ? low : value;
    return raised > high ? high : raised;
}

/* elk_rescale(). The mantissa is not negative, so the product cannot overflow. */
static inline int32_t rescale_32(int32_t value, int32_t mantissa, int left, int right)
{
    const int32_t shifted = (int32_t)((uint32_t)value << left);
    const int32_t high = (int32_t)((uint64_t)((int64_t)shifted * mantissa + (1 << 30)) >> 31);
    const int32_t dropped = (int32_t)((1U << right) - 1);
    return (high >> right) + ((high & dropped) > (dropped >> 1) + (high < 0));
}

static void rescale_sums(elk_multiplier factor, int32_t *sums, size_t count)
{
    const int left = elk_multiplier_left_shift(factor), right = elk_multiplier_right_shift(factor);
    for (size_t i = 0; i < count; i++) sums[i] = rescale_32(sums[i], factor.mantissa, left, right);
}

static void add_rescaled(elk_multiplier factor, const int32_t *sums, int16_t *words, size_t count)
{
    const int left = elk_multiplier_left_shift(factor), right = elk_multiplier_right_shift(factor);
    for (size_t i = 0; i < count; i++) {
        const int32_t added = rescale_32(sums[i], factor.mantissa, left, right);
        words[i] = (int16_t)clamp_32(words[i] + clamp_32(added, -UINT16_MAX, UINT16_MAX), INT16_MIN,
                                     INT16_MAX);
    }
}

/* The range includes 0. Floats of one sign are ordered as their bits are, with NaN last. */
static inline void find_range(const float *reals, size_t count, float *out_low, float *out_high)
{
    uint32_t low = UINT32_C(1) << 31;
    int32_t high = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &reals[i], sizeof bits);
        low = bits > low ? bits : low;
        high = (int32_t)bits > high ? (int32_t)bits : high;
    }
    memcpy(out_low, &low, sizeof low);
    memcpy(out_high, &high, sizeof high);
}

static float quantize_to_range(const float *reals, size_t count, bool is_asymmetric, int16_t *steps)
{
    float low, high;
    find_range(reals, count, &low, &high);
    const double step = ((double)high - low) / UINT8_MAX;
    const float largest = high > -low ? high : -low;
    const float scale = is_asymmetric ? (float)step : largest / INT8_MAX;
    const float inverse = is_asymmetric ? 1 / scale : INT8_MAX / largest;
    if (!isfinite(step) || !isfinite(inverse)) {
        memset(steps, 0, count * sizeof *steps);
        return isfinite(step) ? 0 : NAN;
    }
    const int32_t zero_point = is_asymmetric ? (int32_t)round(INT8_MIN - low / step) : 0;
    for (size_t i = 0; i < count; i++) {
        /* Adding the float just under a half, and truncating, rounds half away from zero. */
        const float exact = (float)zero_point + reals[i] * inverse;
        const int32_t value = (int32_t)(exact + copysignf(0x1.fffffep-2f, exact));
        steps[i] = (int16_t)(clamp_32(value, INT8_MIN, INT8_MAX) - zero_point);
    }
    return scale;
}

/* Fills the table, from the three products that the including file defines. */
#define ELK_RECURRENT_KERNELS                                                                      \
    {dot_floats, dot_int8, dot_uint8, rescale_sums, add_rescaled, quantize_to_range}

#endif
