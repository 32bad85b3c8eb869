/* Vector kernels whose every result depends on one element of each input. */
#ifndef ELK_KERNELS_ELEMENTWISE_SIMD_POINTWISE_H
#define ELK_KERNELS_ELEMENTWISE_SIMD_POINTWISE_H

#include "kernels/elementwise/simd/exponential.h"

/* Rounds half away from zero, between two whole numbers. NaN gives `low`. */
static inline ints round_within(floats value, floats low, floats high)
{
    /* Adding the float just under a half, and truncating, rounds so. */
    const ints almost_half = (ints)all_floats(0x1.fffffep-2f);
    const floats clamped = min_floats(max_floats(value, low), high);
    return to_ints(clamped + (floats)(almost_half | ((ints)clamped & INT32_MIN)));
}

static void quantize(const elk_byte_coding *coding, const float *input, uint8_t *output,
                     size_t count)
{
    const elk_byte_coding to = *coding;
    const floats low = all_floats((float)-to.zero_point), high = low + UINT8_MAX;
    for (size_t i = 0; i < count; i += LANES) {
        const ints whole = round_within(load_floats(input + i) / to.scale, low, high);
        store_low_bytes(output + i, (whole + to.zero_point) ^ to.flip, count - i);
    }
}

static void dequantize(const elk_byte_coding *coding, const uint8_t *input, float *output,
                       size_t count)
{
    const elk_byte_coding from = *coding;
    for (size_t i = 0; i < count; i += LANES) {
        const ints steps = (widen_to_ints(input + i) ^ from.flip) - from.zero_point;
        store_floats(output + i, to_floats(steps) * from.scale, count - i);
    }
}

SPECIALIZED floats whole_floats(elk_float_function function, floats x)
{
    const float rounder = 0x1p23f; /* from here on, every float is whole */
    const ints sign = (ints)x & INT32_MIN;
    const floats size = (floats)((ints)x ^ sign);
    floats whole = (floats)((ints)CHOOSE(size < rounder, size + rounder - rounder, size) | sign);
    if (function == ELK_FLOAT_FLOOR) whole = CHOOSE(whole > x, whole - 1, whole);
    if (function == ELK_FLOAT_CEIL) whole = CHOOSE(whole < x, whole + 1, whole);
    return (floats)((ints)whole | sign);
}

SPECIALIZED floats map_float_lanes(elk_float_function function, const elk_float_map *map, floats x)
{
    switch (function) {
    case ELK_FLOAT_CLAMP: return clamp_floats(x, map->low, map->high);
    case ELK_FLOAT_LEAKY_RELU: return CHOOSE(x > 0, x, x * map->slope);
    case ELK_FLOAT_HARD_SWISH: return x * clamp_floats(x + 3, 0, 6) / 6;
    case ELK_FLOAT_ABS: return (floats)((ints)x & INT32_MAX);
    case ELK_FLOAT_NEGATE: return -x;
    case ELK_FLOAT_SQUARE: return x * x;
    case ELK_FLOAT_SQRT: return square_roots(x);
    case ELK_FLOAT_RSQRT: return 1 / square_roots(x);
    case ELK_FLOAT_FLOOR: return whole_floats(ELK_FLOAT_FLOOR, x);
    case ELK_FLOAT_CEIL: return whole_floats(ELK_FLOAT_CEIL, x);
    case ELK_FLOAT_ROUND: return whole_floats(ELK_FLOAT_ROUND, x);
    case ELK_FLOAT_LOG: return log_floats(x);
    case ELK_FLOAT_EXP: return exp_floats(x);
    case ELK_FLOAT_LOGISTIC: return 1 / (1 + exp_floats(-x));
    case ELK_FLOAT_TANH: return tanh_floats(x);
    case ELK_FLOAT_ELU: return CHOOSE(x < 0, exp_floats(x) - 1, x);
    case ELK_FLOAT_GELU: return x * normal_distribution(x);
    default: return x / (1 + exp_floats(-2 * ELK_GELU_ARGUMENT(x)));
    }
}

SPECIALIZED void map_floats_by(elk_float_function function, const elk_float_map *map,
                               const float *input, float *output, size_t count)
{
    const elk_float_map local = *map;
    for (size_t i = 0; i < count; i += LANES)
        store_floats(output + i, map_float_lanes(function, &local, load_floats(input + i)),
                     count - i);
}

static void map_floats(const elk_float_map *map, const float *input, float *output, size_t count)
{
    /* In a loop of its own, a function keeps its constants in registers. */
    switch (map->function) {
    case ELK_FLOAT_CLAMP: map_floats_by(ELK_FLOAT_CLAMP, map, input, output, count); break;
    case ELK_FLOAT_LOG: map_floats_by(ELK_FLOAT_LOG, map, input, output, count); break;
    case ELK_FLOAT_LOGISTIC: map_floats_by(ELK_FLOAT_LOGISTIC, map, input, output, count); break;
    case ELK_FLOAT_GELU: map_floats_by(ELK_FLOAT_GELU, map, input, output, count); break;
    default: map_floats_by(map->function, map, input, output, count);
    }
}

static inline floats combine_float_lanes(elk_operation operation, floats a, floats b)
{
    if (operation == ELK_ADD) return a + b;
    if (operation == ELK_MULTIPLY) return a * b;
    switch (operation) {
    case ELK_SUBTRACT: return a - b;
    case ELK_SQUARED_DIFFERENCE: return (a - b) * (a - b);
    case ELK_PRELU: return CHOOSE(a >= 0, a, a * b);
    case ELK_MAXIMUM: return max_floats(a, b);
    case ELK_MINIMUM: return min_floats(a, b);
    default: return a / b;
    }
}

static void combine_floats(const elk_float_combination *how, const float *a, const float *b,
                           float *output, size_t count)
{
    const elk_float_combination local = *how;
    for (size_t i = 0; i < count; i += LANES) {
        const floats result =
            combine_float_lanes(local.operation, load_floats(a + i), load_floats(b + i));
        store_floats(output + i, clamp_floats(result, local.low, local.high), count - i);
    }
}

typedef struct lane_factors {
    lane_multiplier inputs[2], output, positive;
} lane_factors;

/* The inputs' factors include the headroom. */
static inline lane_factors spread_factors(const elk_quantized_combination *how)
{
    lane_factors factors = {
        {spread_multiplier(how->factors[0]), spread_multiplier(how->factors[1])},
        spread_multiplier(how->output_factor),
        spread_multiplier(how->positive_factor)};
    factors.inputs[0].left = factors.inputs[1].left = all_ints(how->headroom);
    return factors;
}

/* elk_combine_centred() */
SPECIALIZED ints combine_centred(elk_operation operation, const lane_factors *factors, ints a,
                                 ints b)
{
    switch (operation) {
    case ELK_MAXIMUM: return max_ints(a, b);
    case ELK_MINIMUM: return min_ints(a, b);
    case ELK_MULTIPLY: return rescale(a * b, &factors->output);
    case ELK_PRELU:
        return CHOOSE(a >= 0, rescale(a, &factors->positive), rescale(a * b, &factors->output));
    default: break;
    }
    a = rescale(a, &factors->inputs[0]);
    b = rescale(b, &factors->inputs[1]);
    return rescale(operation == ELK_ADD        ? a + b
                   : operation == ELK_SUBTRACT ? a - b
                                               : (a - b) * (a - b),
                   &factors->output);
}

/* If `estimates`, only vectors with a lane near a tie are computed the long way. */
SPECIALIZED void combine_bytes_by(elk_operation operation, bool estimates,
                                  const elk_quantized_combination *how, int32_t flip,
                                  const uint8_t *a, const uint8_t *b, uint8_t *output, size_t count)
{
    const lane_factors factors = spread_factors(how);
    const int32_t a_zero = how->zero_points[0] + flip, b_zero = how->zero_points[1] + flip;
    const int32_t zero = how->output_zero_point;
    const ints low = all_ints(how->low - zero), high = all_ints(how->high - zero);

    const elk_sum_estimate estimate = how->estimate;
    const int32_t one = 1 << estimate.bits;
    const int32_t offset =
        one / 2 + ELK_ESTIMATE_MARGIN - a_zero * estimate.weights[0] - b_zero * estimate.weights[1];
    const ints clear_of_tie = all_ints(one - 2 * ELK_ESTIMATE_MARGIN);
    for (size_t i = 0; i < count; i += LANES) {
        const ints x = widen_to_ints(a + i) ^ flip, y = widen_to_ints(b + i) ^ flip;
        const ints guess = x * estimate.weights[0] + y * estimate.weights[1] + offset;
        const ints result = estimates && __builtin_expect(!any_lacks(guess, clear_of_tie), true)
                                ? guess >> estimate.bits
                                : combine_centred(operation, &factors, x - a_zero, y - b_zero);
        store_low_bytes(output + i, min_ints(max_ints(result, low), high) + zero, count - i);
    }
}

static void combine_bytes(const elk_quantized_combination *how, uint8_t flip, const uint8_t *a,
                          const uint8_t *b, uint8_t *output, size_t count)
{
    const elk_operation operation = how->operation;
    if (how->estimate.bits)
        combine_bytes_by(operation == ELK_ADD ? ELK_ADD : ELK_SUBTRACT, true, how, flip, a, b,
                         output, count);
    else if (operation == ELK_MULTIPLY)
        combine_bytes_by(ELK_MULTIPLY, false, how, flip, a, b, output, count);
    else
        combine_bytes_by(operation, false, how, flip, a, b, output, count);
}

#endif
