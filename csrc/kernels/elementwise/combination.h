/* The common binary operations, for two floats or two quantized values. */
#ifndef ELK_KERNELS_ELEMENTWISE_COMBINATION_H
#define ELK_KERNELS_ELEMENTWISE_COMBINATION_H

#include "kernels/fixed_point.h"

typedef enum elk_operation {
    ELK_ADD,
    ELK_SUBTRACT,
    ELK_MULTIPLY,
    ELK_SQUARED_DIFFERENCE,
    ELK_PRELU, /* a, times b if a is negative */
    ELK_MAXIMUM,
    ELK_MINIMUM,
    ELK_DIVIDE, /* only for floats */
} elk_operation;

typedef struct elk_float_combination {
    elk_operation operation;
    float low, high;
} elk_float_combination;

/* (a * weights[0] + b * weights[1]) / 2^bits is within ELK_ESTIMATE_MARGIN / 2^bits of an 8-bit sum
 * or difference before its last rounding. So unless it is that near to a tie, it rounds the same.
 */
enum { ELK_ESTIMATE_MARGIN = 512 };
typedef struct elk_sum_estimate {
    int32_t weights[2];
    int bits; /* 0 if there is no estimate */
} elk_sum_estimate;

/* Sums and differences first bring both operands, less their zero points, to one scale: each is
 * shifted left by `headroom` bits and multiplied by a factor of at most a half. */
typedef struct elk_quantized_combination {
    elk_operation operation;
    int32_t zero_points[2];
    int headroom;
    elk_multiplier factors[2];
    elk_multiplier output_factor;
    elk_multiplier positive_factor; /* instead, for ELK_PRELU where a is not negative */
    int32_t output_zero_point, low, high;
    elk_sum_estimate estimate; /* may be left zero */
} elk_quantized_combination;

/* Leaves NaN as it is. */
static inline float elk_clamp_float(float value, float low, float high)
{
    const float raised = value < low ? low : value;
    return raised > high ? high : raised;
}

static inline float elk_combine_floats(elk_operation operation, float a, float b)
{
    switch (operation) {
    case ELK_ADD: return a + b;
    case ELK_SUBTRACT: return a - b;
    case ELK_MULTIPLY: return a * b;
    case ELK_SQUARED_DIFFERENCE: return (a - b) * (a - b);
    case ELK_PRELU: return a >= 0 ? a : a * b;
    case ELK_MAXIMUM: return a > b ? a : b;
    case ELK_MINIMUM: return a < b ? a : b;
    default: return a / b;
    }
}

/* Operand 0 or 1, less its zero point, at the common scale. */
static inline int32_t elk_common_scale(const elk_quantized_combination *how, int operand,
                                       int32_t centred)
{
    return elk_rescale(centred * (1 << how->headroom), how->factors[operand]);
}

/* The result less the output's zero point, for operands less theirs. */
static inline int32_t elk_combine_centred(const elk_quantized_combination *how, int32_t a,
                                          int32_t b)
{
    switch (how->operation) {
    case ELK_MAXIMUM: return a > b ? a : b;
    case ELK_MINIMUM: return a < b ? a : b;
    case ELK_MULTIPLY: return elk_rescale(a * b, how->output_factor);
    case ELK_PRELU:
        return a >= 0 ? elk_rescale(a, how->positive_factor)
                      : elk_rescale(a * b, how->output_factor);
    default: break;
    }
    a = elk_common_scale(how, 0, a);
    b = elk_common_scale(how, 1, b);
    if (how->operation == ELK_ADD) return elk_rescale(a + b, how->output_factor);
    if (how->operation == ELK_SUBTRACT) return elk_rescale(a - b, how->output_factor);
    return elk_rescale((a - b) * (a - b), how->output_factor);
}

static inline int32_t elk_combine_quantized(const elk_quantized_combination *how, int32_t a,
                                            int32_t b)
{
    const int64_t result =
        elk_combine_centred(how, a - how->zero_points[0], b - how->zero_points[1]);
    return elk_clamp(result + how->output_zero_point, how->low, how->high);
}

static inline double elk_multiplier_real(elk_multiplier multiplier)
{
    return ldexp(multiplier.mantissa, multiplier.exponent - 31);
}

/* For an 8-bit combination whose other fields are set. */
static inline elk_sum_estimate elk_estimate_sum(const elk_quantized_combination *how)
{
    const elk_sum_estimate none = {0};
    if (how->operation != ELK_ADD && how->operation != ELK_SUBTRACT) return none;
    const double step = elk_multiplier_real(how->output_factor);
    const double a = ldexp(elk_multiplier_real(how->factors[0]) * step, how->headroom);
    const double b = ldexp(elk_multiplier_real(how->factors[1]) * step, how->headroom);

    /* As many bits as leave the estimate under 2^30, and enough that few are near a tie. */
    const int bits = 29 - ilogb(fmax((a + b) * UINT8_MAX, 1));
    if (bits < 16) return none;

    /* Each weight is off by up to a half, and each of the three rescalings by up to one step. */
    if (UINT8_MAX + ldexp(3 * step, bits) >= ELK_ESTIMATE_MARGIN) return none;
    return (elk_sum_estimate){{(int32_t)round(ldexp(a, bits)),
                               (int32_t)round(ldexp(how->operation == ELK_ADD ? b : -b, bits))},
                              bits};
}

#endif
