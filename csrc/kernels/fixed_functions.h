/* Exponentials, logarithms, reciprocals and roots in fixed point, as TFLite's reference has them.
 *
 * `bits` is the size of a word less its sign: 31, or 15 in the LSTM. A number has that many
 * fraction bits, less any integer bits that are named. */
#ifndef ELK_KERNELS_FIXED_FUNCTIONS_H
#define ELK_KERNELS_FIXED_FUNCTIONS_H

#include <stdbool.h>

#include "kernels/fixed_point.h"

/* Constants, for 31 bits. */
enum {
    ELK_FIXED_EXP_CENTRE = 1895147668, /* exp(-1/8) */
    ELK_FIXED_THIRD = 715827883,
    ELK_FIXED_ROOT_HALF = 1518500250,
    ELK_FIXED_GUESS_OFFSET = 1515870810, /* 48/17 and -32/17, with 2 integer bits */
    ELK_FIXED_GUESS_SLOPE = -1010580540,
    ELK_FIXED_EXP_POWERS = 7,
};

/* exp(-1/4), exp(-1/2), and so on up to exp(-16). */
static const int32_t elk_fixed_exp_powers[ELK_FIXED_EXP_POWERS] = {
    1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242};

static inline int32_t elk_fixed_saturate(int64_t value, int bits)
{
    const int32_t largest = INT32_MAX >> (31 - bits);
    return elk_clamp(value, -largest - 1, largest);
}

/* Ties round up. At least one operand must be above the word's lowest value. */
static inline int32_t elk_fixed_multiply(int32_t a, int32_t b, int bits)
{
    return (int32_t)(((int64_t)a * b + (INT64_C(1) << (bits - 1))) >> bits);
}

/* A constant that is given for 31 bits. */
static inline int32_t elk_fixed_constant(int32_t value, int bits)
{
    return elk_rounding_shift(value, 31 - bits);
}

/* exp(a) for a from -1/4 up to 0: four terms of the series around -1/8. */
static inline int32_t elk_fixed_exp_near_zero(int32_t a, int bits)
{
    const int32_t centre = elk_fixed_constant(ELK_FIXED_EXP_CENTRE, bits);
    const int32_t third = elk_fixed_constant(ELK_FIXED_THIRD, bits);
    const int32_t x = a + (1 << (bits - 3));
    const int32_t x2 = elk_fixed_multiply(x, x, bits);
    const int32_t x3 = elk_fixed_multiply(x2, x, bits);
    const int32_t x4 = elk_fixed_multiply(x2, x2, bits);
    const int32_t higher = elk_fixed_multiply(elk_rounding_shift(x4, 2) + x3, third, bits);
    const int32_t series = x + elk_rounding_shift(higher + x2, 1);
    return elk_fixed_saturate((int64_t)centre + elk_fixed_multiply(centre, series, bits), bits);
}

/* exp(a) for an `a` that is not positive and has from 0 to `bits` - 2 integer bits. */
static inline int32_t elk_fixed_exp(int32_t a, int integer_bits, int bits)
{
    if (a == 0) return INT32_MAX >> (31 - bits);
    const int32_t quarter = 1 << (bits - integer_bits - 2);
    if (a < -((int64_t)quarter << ELK_FIXED_EXP_POWERS)) return 0;
    const int32_t fraction = (a & (quarter - 1)) - quarter;
    const int32_t quarters = (fraction - a) >> (bits - integer_bits - 2);
    int32_t result = elk_fixed_exp_near_zero(fraction * (1 << integer_bits), bits);
    for (int k = 0; k < ELK_FIXED_EXP_POWERS; k++) {
        const int32_t smaller =
            elk_fixed_multiply(result, elk_fixed_constant(elk_fixed_exp_powers[k], bits), bits);
        result = quarters >> k & 1 ? smaller : result;
    }
    return result;
}

/* 2 / (1 + a) with 2 integer bits, for `a` from 0 to 1: three steps of Newton's method. */
static inline int32_t elk_fixed_two_over_one_plus(int32_t a, int bits)
{
    const int32_t half = (int32_t)((a + (INT64_C(1) << bits)) >> 1);
    int32_t x = elk_fixed_constant(ELK_FIXED_GUESS_OFFSET, bits) +
                elk_fixed_multiply(half, elk_fixed_constant(ELK_FIXED_GUESS_SLOPE, bits), bits);
    for (int step = 0; step < 3; step++) {
        const int32_t error = (1 << (bits - 2)) - elk_fixed_multiply(half, x, bits);
        x += 4 * elk_fixed_multiply(x, error, bits);
    }
    return x;
}

static inline int32_t elk_fixed_one_over_one_plus(int32_t a, int bits)
{
    return elk_fixed_saturate(2 * (int64_t)elk_fixed_two_over_one_plus(a, bits), bits);
}

typedef enum elk_squash { ELK_SQUASH_LOGISTIC, ELK_SQUASH_TANH } elk_squash;

/* The function of a 16-bit word that has from 0 to 6 integer bits. */
static inline int16_t elk_fixed_squash(elk_squash function, int32_t a, int integer_bits)
{
    const int32_t negative = a < 0 ? a : -a;
    if (function == ELK_SQUASH_LOGISTIC) {
        const int32_t upper =
            elk_fixed_one_over_one_plus(elk_fixed_exp(negative, integer_bits, 15), 15);
        return (int16_t)(a > 0 ? upper : a < 0 ? INT16_MAX - upper : 1 << 14);
    }
    const int32_t twice =
        elk_fixed_two_over_one_plus(elk_fixed_exp(negative, integer_bits + 1, 15), 15);
    const int32_t upper = elk_fixed_saturate(INT64_C(4) * (twice - (1 << 13)), 15);
    return (int16_t)(a > 0 ? upper : a < 0 ? -upper : 0);
}

/* 1 / sqrt(value): five steps of Newton's method, with 3 integer bits. Below 2, it is 1. */
static inline elk_multiplier elk_fixed_reciprocal_root(int32_t value)
{
    if (value <= 1) return (elk_multiplier){INT32_MAX, 0};
    int shift = 11;
    for (; value >= 1 << 29; value /= 4) shift++;
    for (; value < 1 << 27; value *= 4) shift--;
    const int32_t half_value = elk_rounding_shift(value / 2, 1), one = 1 << 28;
    int32_t x = one;
    for (int step = 0; step < 5; step++) {
        const int64_t cube = elk_high_multiply(elk_high_multiply(x, x), x);
        const int64_t next = (int64_t)elk_high_multiply(one + one / 2, x) -
                             elk_high_multiply(half_value, elk_fixed_saturate(cube * 64, 31));
        x = elk_fixed_saturate(next * 8, 31);
    }
    x = elk_high_multiply(x, ELK_FIXED_ROOT_HALF);
    return shift < 0 ? (elk_multiplier){x << -shift, 0} : (elk_multiplier){x, -shift};
}

/* ln(r / c) for r from sqrt(1/2) up to 1, where c is 2^(-1/4): a ratio of two cubics. The result
 * has 6 integer bits. */
static inline int32_t elk_fixed_log_near_centre(int32_t r)
{
    /* With k = 1/c, the factors after c are 11k/240, k/20, 2/k - k and k/4. */
    const int32_t centre = 1805811301, cubic = 117049297, square = 127690142;
    const int32_t offset = 1057819769, slope = 638450708;
    const int32_t mean = (int32_t)(((int64_t)r + centre + 1) / 2), q = 2 * (r - centre);
    const int32_t q2 = elk_high_multiply(q, q);
    const int32_t above =
        elk_high_multiply(q, r) + elk_high_multiply(elk_high_multiply(q, q2), cubic);
    const int32_t below = elk_high_multiply(mean, offset + q + elk_high_multiply(square, q2)) +
                          elk_high_multiply(slope, q);
    return elk_high_multiply(elk_rounding_shift(above, 6), elk_fixed_one_over_one_plus(below, 31));
}

/* ln(x) with 5 integer bits, for an x of at least 1 that has `integer_bits`. */
static inline int32_t elk_fixed_log(int32_t x, int integer_bits)
{
    const int32_t log_two = 1488522236;
    const int headroom = __builtin_clrsb(x);
    const bool is_low = __builtin_clrsb(elk_high_multiply(x, ELK_FIXED_ROOT_HALF)) > headroom;

    /* x is r / c times so many quarters of a doubling. */
    const int32_t fraction = x << headroom;
    const int32_t raised =
        elk_fixed_saturate(2 * (int64_t)elk_high_multiply(fraction, ELK_FIXED_ROOT_HALF), 31);
    const int32_t quarters = 4 * (integer_bits - headroom) - (is_low ? 3 : 1);
    return 2 * (elk_high_multiply(quarters * (1 << 23), log_two) +
                elk_fixed_log_near_centre(is_low ? raised : fraction));
}

/* SOFTMAX sums exponentials after shifting each right by this, with rounding. */
enum { ELK_SOFTMAX_SUM_BITS = 12 };

/* The factor that takes an exponential to its share of `sum`, with this many fraction bits. */
static inline elk_multiplier elk_softmax_factor(uint64_t sum, int bits)
{
    const int length = 64 - __builtin_clzll(sum | 1);
    const int shift = length + ELK_SOFTMAX_SUM_BITS - 1 - bits;
    if (shift > 31) return (elk_multiplier){0, -31}; /* every share is under half a step */
    const int32_t fraction = (int32_t)(sum << (64 - length) >> 32 & INT32_MAX);
    return (elk_multiplier){elk_fixed_one_over_one_plus(fraction, 31), -shift};
}

#endif
