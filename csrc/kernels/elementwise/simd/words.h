/* Vector kernels for 16-bit values: int16 and float16. They compute in lanes of 32 bits. */
#ifndef ELK_KERNELS_ELEMENTWISE_SIMD_WORDS_H
#define ELK_KERNELS_ELEMENTWISE_SIMD_WORDS_H

#include "kernels/elementwise/simd/pointwise.h"

/* How a float32 differs from a float16: more fraction bits, and a larger bias of the exponent. */
enum { EXTRA_FRACTION_BITS = 13, EXTRA_BIAS = 112 << 23 };

static void widen_halves(const uint16_t *input, float *output, size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        const ints half = widen_shorts(input + i), bits = half & INT16_MAX;
        const ints normal = (bits << EXTRA_FRACTION_BITS) + EXTRA_BIAS;
        const ints finite = CHOOSE(bits < 1 << ELK_HALF_FRACTION_BITS,
                                   (ints)(to_floats(bits) * ELK_HALF_STEP), normal);
        const ints special =
            CHOOSE(bits == ELK_HALF_INFINITY, (ints)all_floats(INFINITY), all_floats(NAN));
        const ints magnitude = CHOOSE(bits < ELK_HALF_INFINITY, finite, special);
        store_floats(output + i, (floats)(magnitude | (half & INT32_MIN)), count - i);
    }
}

static void narrow_to_halves(const float *input, uint16_t *output, size_t count)
{
    const floats rounder = all_floats(0.5f); /* whose lowest bit is worth ELK_HALF_STEP */
    for (size_t i = 0; i < count; i += LANES) {
        const ints value = (ints)load_floats(input + i), bits = value & INT32_MAX;
        const ints capped = min_ints(bits, (ints)all_floats(0x1p16f)); /* which gives infinity */
        const ints almost_half =
            (1 << (EXTRA_FRACTION_BITS - 1)) - 1 + (capped >> EXTRA_FRACTION_BITS & 1);
        const ints normal = (capped - EXTRA_BIAS + almost_half) >> EXTRA_FRACTION_BITS;
        const ints subnormal = (ints)((floats)capped + rounder) - (ints)rounder;
        const ints number = CHOOSE(capped < (ints)all_floats(0x1p-14f), subnormal, normal);
        const ints magnitude =
            CHOOSE(bits > (ints)all_floats(INFINITY), all_ints(ELK_HALF_NAN), number);
        store_low_shorts(output + i, magnitude | (value >> 16 & ELK_HALF_SIGN), count - i);
    }
}

static void quantize_words(float scale, int32_t zero_point, const float *input, int16_t *output,
                           size_t count)
{
    const floats low = all_floats((float)(INT16_MIN - zero_point)), high = low + UINT16_MAX;
    for (size_t i = 0; i < count; i += LANES)
        store_low_shorts(output + i,
                         round_within(load_floats(input + i) / scale, low, high) + zero_point,
                         count - i);
}

static void dequantize_words(float scale, int32_t zero_point, const int16_t *input, float *output,
                             size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        store_floats(output + i, to_floats(widen_shorts(input + i) - zero_point) * scale,
                     count - i);
}

static inline ints clamp_ints(ints value, int32_t low, int32_t high)
{
    return min_ints(max_ints(value, all_ints(low)), all_ints(high));
}

static void rescale_words(const elk_rescaling *how, const int16_t *input, int16_t *output,
                          size_t count)
{
    const elk_rescaling local = *how;
    const lane_multiplier factor = spread_multiplier(local.factor);
    const lane_multiplier negative_factor = spread_multiplier(local.negative_factor);
    const bool bends = memcmp(&local.factor, &local.negative_factor, sizeof local.factor) != 0;
    const int32_t zero = local.output_zero_point;
    for (size_t i = 0; i < count; i += LANES) {
        ints x = widen_shorts(input + i) - local.input_zero_point;
        if (local.is_absolute) x = max_ints(x, -x);
        ints steps = rescale(x, &factor);
        if (bends) steps = CHOOSE(x < 0, rescale(x, &negative_factor), steps);
        store_low_shorts(output + i, clamp_ints(steps, local.low - zero, local.high - zero) + zero,
                         count - i);
    }
}

SPECIALIZED void combine_words_by(elk_operation operation, const elk_quantized_combination *how,
                                  const int16_t *a, const int16_t *b, int16_t *output, size_t count)
{
    const lane_factors factors = spread_factors(how);
    const int32_t a_zero = how->zero_points[0], b_zero = how->zero_points[1];
    const int32_t zero = how->output_zero_point, low = how->low - zero, high = how->high - zero;
    for (size_t i = 0; i < count; i += LANES) {
        const ints result = combine_centred(operation, &factors, widen_shorts(a + i) - a_zero,
                                            widen_shorts(b + i) - b_zero);
        store_low_shorts(output + i, clamp_ints(result, low, high) + zero, count - i);
    }
}

static void combine_words(const elk_quantized_combination *how, const int16_t *a, const int16_t *b,
                          int16_t *output, size_t count)
{
    if (how->operation == ELK_ADD)
        combine_words_by(ELK_ADD, how, a, b, output, count);
    else if (how->operation == ELK_MULTIPLY)
        combine_words_by(ELK_MULTIPLY, how, a, b, output, count);
    else
        combine_words_by(how->operation, how, a, b, output, count);
}

/* elk_curve_at() */
static inline ints curve_at(const elk_curve *curve, ints value)
{
    enum { LENGTH = 1 << ELK_CURVE_SEGMENT_BITS };
    const ints index = value >> ELK_CURVE_SEGMENT_BITS & UINT8_MAX;
    const ints segment = CHOOSE(value < 0, look_up_ints(curve->segments, index),
                                look_up_ints(curve->segments + ELK_CURVE_SEGMENTS / 2, index));
    const ints first = (ints)((uints)segment << 16) >> 16, rise = (segment >> 16) - first;
    return first + ((rise * (value & (LENGTH - 1)) + LENGTH / 2) >> ELK_CURVE_SEGMENT_BITS);
}

static void follow_curve(const elk_curve *curve, const int16_t *input, int16_t *output,
                         size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        store_low_shorts(output + i, curve_at(curve, widen_shorts(input + i)), count - i);
}

static void follow_sigmoid(const elk_sigmoid_curve *curve, const int16_t *input, int16_t *output,
                           size_t count)
{
    const bool is_tanh = curve->function == ELK_SQUASH_TANH;
    const int bits = elk_sigmoid_segment_bits(curve), dropped = is_tanh ? bits : bits + 1;
    const int32_t reach = curve->reach, multiplier = curve->multiplier, shift = curve->shift;
    const int32_t half = (int32_t)((1U << shift) / 2), one = (UINT16_MAX + 1) << bits;
    const int32_t offset = (1 << (dropped - 1)) - (is_tanh ? one / 2 : 0);
    for (size_t i = 0; i < count; i += LANES) {
        const ints x =
            (clamp_ints(widen_shorts(input + i), -reach, reach) * multiplier + half) >> shift;
        const ints size = max_ints(x, -x);
        const ints segment = look_up_ints(
            curve->segments, min_ints(size >> bits, all_ints(ELK_SIGMOID_SEGMENTS - 1)));
        const ints first = segment & UINT16_MAX, rise = (ints)((uints)segment >> 16) - first;
        const ints height = (first << bits) + (size & ((1 << bits) - 1)) * rise;
        const ints result = (CHOOSE(x < 0, one - 1 - height, height) + offset) >> dropped;
        store_low_shorts(output + i, min_ints(result, all_ints(INT16_MAX)), count - i);
    }
}

static inline int32_t largest_in_row(const int16_t *input, size_t length)
{
    const ints lowest = all_ints(INT16_MIN);
    ints tops = lowest;
    for (size_t i = 0; i < length; i += LANES)
        tops = max_ints(tops, CHOOSE(first_lanes(length - i), widen_shorts(input + i), lowest));
    /* The distances below the top of int16 are words, and the lanes' upper halves lose. */
    return INT16_MAX - (int32_t)smallest_word((words)((INT16_MAX - tops) | ~UINT16_MAX));
}

static void softmax_words(const elk_word_softmax *softmax, const int16_t *input, int16_t *output,
                          size_t length, int32_t *scratch)
{
    const lane_multiplier factor = spread_multiplier(softmax->factor);
    const int32_t largest = largest_in_row(input, length);
    int64_t sum = 0;
    for (size_t i = 0; i < length; i += LANES) {
        const ints argument = rescale(widen_shorts(input + i) - largest, &factor);
        const ints power =
            curve_at(&softmax->exponential, clamp_ints(argument, -UINT16_MAX, 0) + INT16_MAX) &
            first_lanes(length - i);
        memcpy(scratch + i, &power, sizeof power);
        sum += sum_of_lanes(power);
    }
    const elk_word_share share = elk_word_share_of(softmax, sum);
    for (size_t i = 0; i < length; i += LANES) {
        const ints product = (ints)load_bytes(scratch + i) * share.reciprocal;
        const ints result = (product + (1 << (share.shift - 1))) >> share.shift;
        store_low_shorts(output + i, min_ints(result, all_ints(INT16_MAX)), length - i);
    }
}

#endif
