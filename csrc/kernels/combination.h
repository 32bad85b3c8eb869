/* What the common binary operations make of two floats, or of two quantized values. */
#ifndef ELK_KERNELS_COMBINATION_H
#define ELK_KERNELS_COMBINATION_H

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

#endif
