/* Vector kernels that are built on the exponential: activations and SOFTMAX. */
#ifndef ELK_KERNELS_ELEMENTWISE_SIMD_EXPONENTIAL_H
#define ELK_KERNELS_ELEMENTWISE_SIMD_EXPONENTIAL_H

#include "kernels/elementwise/simd/search.h"

static inline floats power_of_two(ints exponent)
{
    return (floats)((uints)(exponent + 127) << 23);
}

/* The coefficients start with that of the highest power. */
SPECIALIZED floats polynomial(floats x, const float *coefficients, size_t count)
{
    floats sum = all_floats(coefficients[0]);
#pragma GCC unroll 8
    for (size_t i = 1; i < count; i++) sum = multiply_add(sum, x, all_floats(coefficients[i]));
    return sum;
}
#define POLYNOMIAL(x, ...)                                                                         \
    polynomial(x, (const float[]){__VA_ARGS__},                                                    \
               sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

/* Within 3 parts in 10^7: exp(x) = 2^n * exp(rest), by the series for the small rest. */
static inline floats exp_floats(floats x)
{
    const float rounder = 0x1.8p23f; /* adding it leaves an integer in the low bits */
    const float ln2_high = 0x1.62e4p-1f, ln2_low = 0x1.7f7d1cp-20f;
    x = clamp_floats(x, -104, 89);
    const floats shifted = POLYNOMIAL(x, (float)M_LOG2E, rounder), n = shifted - rounder;
    const floats rest =
        multiply_add(n, all_floats(-ln2_low), multiply_add(n, all_floats(-ln2_high), x));
    const floats series = POLYNOMIAL(rest, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1);

    /* In two halves, because 2^n itself may be out of range. */
    const ints exponent = (ints)((uints)shifted << 16) >> 16;
    return series * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}

/* Within 3 parts in 10^7: x = 2^n * (1 + s) / (1 - s), by the series for the small s. */
static inline floats log_floats(floats x)
{
    const ints is_subnormal = x < FLT_MIN, root_half = (ints)all_floats((float)M_SQRT1_2);
    const ints above = ((ints)CHOOSE(is_subnormal, x * 0x1p23f, x) & INT32_MAX) - root_half;
    const floats n = to_floats((above >> 23) - (is_subnormal & 23));
    const floats rest = (floats)((above & ((1 << 23) - 1)) + root_half);
    const floats s = (rest - 1) / (rest + 1), square = s * s;
    const floats series = POLYNOMIAL(square, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2);
    const floats result = multiply_add(s, series, n * (float)M_LN2);
    const floats not_positive = CHOOSE(x == 0, all_floats(-INFINITY), all_floats(NAN));
    return CHOOSE(x > 0, CHOOSE(x < INFINITY, result, x), not_positive);
}

static inline floats tanh_floats(floats x)
{
    /* Near zero the difference would lose its digits. */
    const floats square = x * x;
    const floats series = x + x * square * (square * (2.0f / 15) - 1.0f / 3);
    return CHOOSE(square < 1.0f / 64, series, 1 - 2 / (exp_floats(x + x) + 1));
}

/* The probability that a standard normal value is below x, within 2 parts in 10^7 of 1: formula
 * 26.2.17 of Abramowitz and Stegun. */
static inline floats normal_distribution(floats x)
{
    const floats t = 1 / (1 + 0.2316419f * (floats)((ints)x & INT32_MAX));
    const floats series =
        t * POLYNOMIAL(t, 1.3302744f, -1.821256f, 1.7814779f, -0.35656378f, 0.31938153f);
    const floats tail = exp_floats(-0.5f * x * x) * (float)(M_2_SQRTPI * M_SQRT1_2 / 2) * series;
    return CHOOSE(x < 0, tail, 1 - tail);
}

/* The largest lane or the sum of all, by halves so that few steps wait for each other. */
SPECIALIZED float fold_lanes(floats value, bool is_sum)
{
    float lanes[LANES];
    memcpy(lanes, &value, sizeof lanes);
#pragma GCC unroll 4
    for (int half = LANES / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++) {
            const float other = lanes[half + i];
            lanes[i] = is_sum ? lanes[i] + other : other > lanes[i] ? other : lanes[i];
        }
    return lanes[0];
}

static elk_softmax_terms softmax_floats(float beta, const float *input, float *output,
                                        size_t length)
{
    floats tops = all_floats(-FLT_MAX), sums = {0};
    for (size_t i = 0; i < length; i += LANES)
        tops = CHOOSE(first_lanes(length - i), max_floats(load_floats(input + i), tops), tops);
    const float largest = fold_lanes(tops, false);
    for (size_t i = 0; i < length; i += LANES) {
        const ints inside = first_lanes(length - i);
        const floats power =
            exp_floats((floats)((ints)(load_floats(input + i) - largest) & inside) * beta);
        sums += (floats)((ints)power & inside);
        store_floats(output + i, power, length - i);
    }
    const float sum = fold_lanes(sums, true);
    for (size_t i = 0; i < length; i++) output[i] /= sum;
    return (elk_softmax_terms){largest, sum};
}

/* Stores the exponentials of one row in whole vectors, and returns the sum to divide them by. */
SPECIALIZED uint64_t exponentiate_row(const elk_byte_softmax *softmax, size_t length,
                                      const uint8_t *input, int32_t largest, int32_t *exponentials)
{
    enum { PART = 1 << (ELK_SOFTMAX_SUM_BITS - 1) }; /* whose sum fits an int32_t */
    const int32_t flip = softmax->input_flip;
    uint64_t sum = 0;
    for (size_t i = 0; i < length;) {
        ints sums = {0};
        do {
            const ints distance = (largest - (widen_to_ints(input + i) ^ flip)) & UINT8_MAX;
            const ints power =
                look_up_ints(softmax->exponentials, distance) & first_lanes(length - i);
            memcpy(exponentials + i, &power, sizeof power);
            sums += ((power >> (ELK_SOFTMAX_SUM_BITS - 1)) + 1) >> 1;
            i += LANES;
        } while (i < length && i % PART != 0);
        sum += (uint64_t)sum_of_lanes(sums);
    }
    return sum;
}

SPECIALIZED void scale_row(const int32_t *exponentials, size_t length, elk_multiplier factor,
                           int32_t flip, uint8_t *output)
{
    for (size_t i = 0; i < length; i += LANES) {
        const ints high =
            high_multiply((ints)load_bytes(exponentials + i), all_ints(factor.mantissa));
        const ints share = ((high >> (-factor.exponent - 1)) + 1) >> 1;
        store_low_bytes(output + i, min_ints(share, all_ints(UINT8_MAX)) ^ flip, length - i);
    }
}

/* Each stage of a row waits for the one before, so a stage is done for several rows in turn. */
SPECIALIZED void softmax_rows(const elk_byte_softmax *softmax, size_t length, const uint8_t *input,
                              uint8_t *restrict output, size_t rows, int32_t *restrict scratch)
{
    enum { BATCH_ROWS = 16 };
    const size_t stride = (length + LANES - 1) / LANES * LANES;
    const size_t most = stride * BATCH_ROWS <= ELK_SOFTMAX_BATCH ? BATCH_ROWS : 1;
    const uint8_t flip = softmax->input_flip;
    for (size_t first = 0; first < rows; first += most) {
        const size_t count = rows - first < most ? rows - first : most;
        const uint8_t *from = input + first * length;
        int32_t largest[BATCH_ROWS];
        uint64_t sums[BATCH_ROWS];
        elk_multiplier factors[BATCH_ROWS];
        for (size_t i = 0; i < count; i++)
            largest[i] = from[i * length + find_in_row(from + i * length, length, flip)] ^ flip;
        for (size_t i = 0; i < count; i++)
            sums[i] = exponentiate_row(softmax, length, from + i * length, largest[i],
                                       scratch + i * stride);
        for (size_t i = 0; i < count; i++) factors[i] = elk_softmax_factor(sums[i], 8);
        for (size_t i = 0; i < count; i++)
            scale_row(scratch + i * stride, length, factors[i], softmax->output_flip,
                      output + (first + i) * length);
    }
}

static void softmax_bytes(const elk_byte_softmax *softmax, const uint8_t *input, uint8_t *output,
                          size_t rows, int32_t *scratch)
{
    /* Detectors of the YOLO family decode each edge of each box from this many bins. */
    enum { BOX_BINS = 16 };
    if (softmax->length == BOX_BINS)
        softmax_rows(softmax, BOX_BINS, input, output, rows, scratch);
    else
        softmax_rows(softmax, softmax->length, input, output, rows, scratch);
}

/* The rest follows fixed_functions.h step by step, for 15 bits. */

static inline shorts short_constant(int32_t value)
{
    return (int16_t)elk_fixed_constant(value, 15) - (shorts){0};
}

static inline shorts exp_shorts(shorts a, int integer_bits)
{
    const int quarter_bit = 13 - integer_bits;
    const int16_t quarter = (int16_t)(1 << quarter_bit);
    const shorts fraction = (a & (int16_t)(quarter - 1)) - quarter;
    const shorts quarters = (fraction - a) >> quarter_bit;
    const shorts x = (shorts)((words)fraction << integer_bits) + (1 << 12);
    const shorts x2 = multiply_shorts(x, x), x3 = multiply_shorts(x2, x);
    const shorts higher = x2 + multiply_shorts(((multiply_shorts(x2, x2) + 2) >> 2) + x3,
                                               short_constant(ELK_FIXED_THIRD));
    const shorts series = x + ((higher + 1 + (higher >> 15)) >> 1);
    const shorts centre = short_constant(ELK_FIXED_EXP_CENTRE);
    shorts result = add_saturating(centre, multiply_shorts(centre, series));
    for (int k = 0; k < ELK_FIXED_EXP_POWERS; k++)
        result = CHOOSE((quarters >> k & 1) == 0, result,
                        multiply_shorts(result, short_constant(elk_fixed_exp_powers[k])));
    return result & (quarters < (1 << ELK_FIXED_EXP_POWERS));
}

static inline shorts two_over_one_plus(shorts a)
{
    const shorts half = (a >> 1) + (1 << 14);
    shorts x = short_constant(ELK_FIXED_GUESS_OFFSET) +
               multiply_shorts(half, short_constant(ELK_FIXED_GUESS_SLOPE));
    for (int step = 0; step < 3; step++)
        x += 4 * multiply_shorts(x, (1 << 13) - multiply_shorts(half, x));
    return x;
}

static void squash_words(elk_squash function, int integer_bits, const int16_t *input,
                         int16_t *output, size_t count)
{
    const bool is_tanh = function == ELK_SQUASH_TANH;
    const shorts at_zero = (int16_t)(is_tanh ? 0 : 1 << 14) - (shorts){0};
    for (size_t i = 0; i < count; i += WORD_LANES) {
        const shorts a = (shorts)load_bytes(input + i);
        const shorts negative = CHOOSE(a < 0, a, -(words)a);
        const shorts twice = two_over_one_plus(exp_shorts(negative, integer_bits + is_tanh));
        const shorts half = is_tanh ? 2 * (twice - (1 << 13)) : twice;
        const shorts upper = add_saturating(half, half);
        const shorts lower = is_tanh ? -upper : INT16_MAX - upper;
        store_bytes(output + i, (bytes)CHOOSE(a == 0, at_zero, CHOOSE(a < 0, lower, upper)),
                    (count - i) * sizeof *output);
    }
}

#endif
