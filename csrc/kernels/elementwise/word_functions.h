/* The functions of one int16 that have a kernel, rounded as TFLite's reference rounds them. */
#ifndef ELK_KERNELS_ELEMENTWISE_WORD_FUNCTIONS_H
#define ELK_KERNELS_ELEMENTWISE_WORD_FUNCTIONS_H

#include <stdlib.h>

#include "kernels/fixed_functions.h"

/* A change of scale, which may differ below real zero. `low` and `high` are values of int16. */
typedef struct elk_rescaling {
    int32_t input_zero_point, output_zero_point, low, high;
    elk_multiplier factor, negative_factor;
    bool is_absolute; /* a negative input first loses its sign */
} elk_rescaling;

static inline int32_t elk_rescale_word(const elk_rescaling *how, int32_t value)
{
    const int32_t centred = value - how->input_zero_point;
    const int32_t x = how->is_absolute ? abs(centred) : centred;
    const int64_t steps = elk_rescale(x, x < 0 ? how->negative_factor : how->factor);
    return elk_clamp(steps + how->output_zero_point, how->low, how->high);
}

/* A curve is made of straight segments. Each is stored as the heights of its ends, the first in
 * the low 16 bits, so that one look-up gives both. */
static inline int32_t elk_curve_segment(int32_t first, int32_t second)
{
    return (int32_t)((uint32_t)second << 16 | (uint16_t)first);
}

enum { ELK_CURVE_SEGMENTS = 512, ELK_CURVE_SEGMENT_BITS = 7 };

/* It covers all of int16 evenly, and its heights are signed. */
typedef struct elk_curve {
    int32_t segments[ELK_CURVE_SEGMENTS];
} elk_curve;

static inline int32_t elk_curve_at(const elk_curve *curve, int32_t value)
{
    enum { LENGTH = 1 << ELK_CURVE_SEGMENT_BITS };
    const int32_t segment = curve->segments[(value - INT16_MIN) / LENGTH];
    const int32_t first = (int16_t)segment, rise = (segment >> 16) - first;
    return first + ((rise * (value & (LENGTH - 1)) + LENGTH / 2) >> ELK_CURVE_SEGMENT_BITS);
}

enum { ELK_SIGMOID_SEGMENTS = 256, ELK_SIGMOID_SEGMENT_BITS = 9 };

/* LOGISTIC and TANH share the upper half of the logistic curve, with unsigned heights. An input
 * lies at (value * multiplier) / 2^shift along it. Both give 15 fraction bits. */
typedef struct elk_sigmoid_curve {
    elk_squash function;
    int32_t segments[ELK_SIGMOID_SEGMENTS]; /* the last is level, and goes on for ever */
    int32_t multiplier, shift;
    int32_t
        reach; /* larger inputs give the same result, and this times `multiplier` is below 2^30 */
} elk_sigmoid_curve;

/* tanh(x) is 2 * logistic(2 * x) - 1. */
static inline int elk_sigmoid_segment_bits(const elk_sigmoid_curve *curve)
{
    return ELK_SIGMOID_SEGMENT_BITS - (curve->function == ELK_SQUASH_TANH);
}

static inline int32_t elk_sigmoid_curve_at(const elk_sigmoid_curve *curve, int32_t value)
{
    const bool is_tanh = curve->function == ELK_SQUASH_TANH;
    const int bits = elk_sigmoid_segment_bits(curve), dropped = is_tanh ? bits : bits + 1;
    const int32_t x = (elk_clamp(value, -curve->reach, curve->reach) * curve->multiplier +
                       (int32_t)((1U << curve->shift) / 2)) >>
                      curve->shift;
    const int32_t segment = curve->segments[elk_clamp(abs(x) >> bits, 0, ELK_SIGMOID_SEGMENTS - 1)];
    const int32_t first = (uint16_t)segment, rise = (uint16_t)(segment >> 16) - first;
    const int32_t height = (first << bits) + (abs(x) & ((1 << bits) - 1)) * rise;
    const int32_t one = (UINT16_MAX + 1) << bits, result = x >= 0 ? height : one - height - 1;
    return elk_fixed_saturate((result - (is_tanh ? one / 2 : 0) + (1 << (dropped - 1))) >> dropped,
                              15);
}

/* No height of either curve is negative. */
typedef struct elk_word_softmax {
    elk_curve exponential, reciprocal; /* the second is 1 / (1 + x), from 0 to 1 */
    elk_multiplier factor;             /* from the input's steps to the exponential's */
} elk_word_softmax;

/* An exponential's share of a sum is (exponential * reciprocal) / 2^shift, rounded. */
typedef struct elk_word_share {
    int32_t reciprocal, shift; /* the shift is from 1 to 31 */
} elk_word_share;

static inline elk_word_share elk_word_share_of(const elk_word_softmax *softmax, int64_t sum)
{
    /* The sum is 2^shift * (1 + x), and `fraction` is x in the curve's steps. */
    const int shift = 63 - __builtin_clzll((uint64_t)sum | 2);
    if (shift > 31) return (elk_word_share){0, 31}; /* every share is under half a step */
    const int64_t half = INT64_C(1) << (shift - 1);
    const int64_t fraction = (((sum << 16) + half) >> shift) - (1 << 16) + INT16_MIN;
    return (elk_word_share){elk_curve_at(&softmax->reciprocal, elk_fixed_saturate(fraction, 15)),
                            shift};
}

#endif
