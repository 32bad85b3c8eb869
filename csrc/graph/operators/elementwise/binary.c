/* Arithmetic on two tensors of one type, with broadcasting and a fused activation. */
#include "graph/operators/elementwise/elementwise.h"
#include "graph/operators/elementwise/mapping.h"
#include "kernels/fixed_functions.h"

/* Fields of the options of ADD, SUB, MUL and DIV. */
enum { FIELD_ACTIVATION = 0, FIELD_POWER_OF_TWO_SCALES = 1 };

/* Bits that operands are shifted left by, before they are brought to one scale. */
enum { HEADROOM_8_BIT = 20, HEADROOM_16_BIT = 15, HEADROOM_SQUARED = 7 };

static const char zero_divisor[] = "a divisor is zero";

/* False for an operator that has no kernel. */
static bool find_operation(int32_t code, elk_operation *out_operation)
{
    switch (code) {
    case ELK_OP_ADD: *out_operation = ELK_ADD; return true;
    case ELK_OP_SUB: *out_operation = ELK_SUBTRACT; return true;
    case ELK_OP_MUL: *out_operation = ELK_MULTIPLY; return true;
    case ELK_OP_DIV: *out_operation = ELK_DIVIDE; return true;
    case ELK_OP_SQUARED_DIFFERENCE: *out_operation = ELK_SQUARED_DIFFERENCE; return true;
    case ELK_OP_PRELU: *out_operation = ELK_PRELU; return true;
    case ELK_OP_MAXIMUM: *out_operation = ELK_MAXIMUM; return true;
    case ELK_OP_MINIMUM: *out_operation = ELK_MINIMUM; return true;
    default: return false;
    }
}

/* Floats. */

static const char *combine_floats(const elk_block *block)
{
    block->kernels->combine_floats(block->parameters, block->inputs[0], block->inputs[1],
                                   block->output, block->count);
    return NULL;
}

static float float_result(int32_t code, float a, float b)
{
    if (code == ELK_OP_POW) return powf(a, b);
    if (code == ELK_OP_ATAN2) return atan2f(a, b);
    if (code == ELK_OP_FLOOR_DIV) return (float)floor((double)a / b);
    const float remainder = fmodf(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static const char *combine_floats_singly(const elk_block *block)
{
    const int32_t code = *(const int32_t *)block->parameters;
    const float *a = block->inputs[0], *b = block->inputs[1];
    float *output = block->output;
    for (size_t i = 0; i < block->count; i++) output[i] = float_result(code, a[i], b[i]);
    return NULL;
}

static elk_status create_floats(elk_step *step, elk_real_range range)
{
    elk_float_combination how = {.low = range.low, .high = range.high};
    if (find_operation(step->op->code, &how.operation))
        return elk_map(step, ELK_FLOAT32, combine_floats, &how, sizeof how);
    return elk_map(step, ELK_FLOAT32, combine_floats_singly, &step->op->code, sizeof(int32_t));
}

/* Plain integers, which wrap around. */

typedef struct integer_combination {
    int32_t code;
    elk_integer_range range;
} integer_combination;

static uint64_t power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent > 0; exponent /= 2, base *= base)
        if (exponent % 2) result *= base;
    return result;
}

static int64_t divide(int32_t code, int64_t a, int64_t b)
{
    if (b == -1) return code == ELK_OP_FLOOR_MOD ? 0 : (int64_t)-(uint64_t)a;
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    if (code == ELK_OP_FLOOR_MOD) return a % b + (rounded_up ? b : 0);
    return a / b - (rounded_up && code == ELK_OP_FLOOR_DIV);
}

static const char *integer_result(int32_t code, int64_t a, int64_t b, int64_t *out_result)
{
    const uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (code) {
    case ELK_OP_ADD: *out_result = (int64_t)(x + y); return NULL;
    case ELK_OP_SUB: *out_result = (int64_t)(x - y); return NULL;
    case ELK_OP_MUL: *out_result = (int64_t)(x * y); return NULL;
    case ELK_OP_SQUARED_DIFFERENCE: *out_result = (int64_t)((x - y) * (x - y)); return NULL;
    case ELK_OP_MAXIMUM:
    case ELK_OP_LOGICAL_OR: *out_result = a > b ? a : b; return NULL;
    case ELK_OP_MINIMUM:
    case ELK_OP_LOGICAL_AND: *out_result = a < b ? a : b; return NULL;
    case ELK_OP_POW:
        *out_result = (int64_t)power(x, y);
        return b < 0 ? "an integer is raised to a negative power" : NULL;
    default:
        if (b == 0) return zero_divisor;
        *out_result = divide(code, a, b);
        return NULL;
    }
}

static const char *combine_integers(const elk_block *block)
{
    const integer_combination *how = block->parameters;
    const elk_dtype dtype = block->output_type;
    for (size_t i = 0; i < block->count; i++) {
        int64_t result;
        const char *problem = integer_result(how->code, elk_integer_at(block->inputs[0], dtype, i),
                                             elk_integer_at(block->inputs[1], dtype, i), &result);
        if (problem) return problem;
        elk_set_integer(block->output, dtype, i, elk_clamp_to(elk_wrap(result, dtype), how->range));
    }
    return NULL;
}

/* Quantized values. */

static const char *combine_bytes(const elk_block *block)
{
    block->kernels->combine_bytes(block->parameters, elk_flip(block->output_type), block->inputs[0],
                                  block->inputs[1], block->output, block->count);
    return NULL;
}

/* a / b * factor, by way of b's reciprocal, with `a` shifted as far left as it goes. */
static int32_t quantized_quotient(int32_t a, int32_t b, elk_multiplier factor)
{
    const int32_t dividend = b < 0 ? -a : a;
    const int leading_zeros = __builtin_clz((uint32_t)abs(b));
    const int32_t fraction = (int32_t)((uint32_t)abs(b) << leading_zeros & INT32_MAX);
    const elk_multiplier reciprocal = {elk_fixed_one_over_one_plus(fraction, 31),
                                       __builtin_clrsb(dividend)};
    const int exponent = factor.exponent - (31 - leading_zeros) - reciprocal.exponent;
    const int32_t product = elk_high_multiply(elk_rescale(dividend, reciprocal), factor.mantissa);
    if (exponent <= 0) return elk_rounding_shift(product, exponent < -62 ? 62 : -exponent);
    return elk_fixed_saturate(product * (INT64_C(1) << exponent), 31);
}

static const char *combine_quantized_singly(const elk_block *block)
{
    const elk_quantized_combination *how = block->parameters;
    const elk_dtype dtype = block->output_type;
    for (size_t i = 0; i < block->count; i++) {
        const int32_t a = (int32_t)elk_integer_at(block->inputs[0], dtype, i) - how->zero_points[0];
        const int32_t b = (int32_t)elk_integer_at(block->inputs[1], dtype, i) - how->zero_points[1];
        if (how->operation == ELK_DIVIDE && b == 0) return zero_divisor;
        const int64_t result = how->operation == ELK_DIVIDE
                                   ? quantized_quotient(a, b, how->output_factor)
                                   : elk_combine_centred(how, a, b);
        elk_set_integer(block->output, dtype, i,
                        elk_clamp(result + how->output_zero_point, how->low, how->high));
    }
    return NULL;
}

static void choose_common_scale(elk_quantized_combination *how, int headroom, float a, float b,
                                float output)
{
    const double common = 2 * (double)fmaxf(a, b), step = ldexp(common, -headroom);
    const bool squares = how->operation == ELK_SQUARED_DIFFERENCE;
    how->headroom = headroom;
    how->factors[0] = elk_multiplier_from_real(a / common);
    how->factors[1] = elk_multiplier_from_real(b / common);
    how->output_factor = elk_multiplier_from_real((squares ? step * step : step) / output);
}

/* Where every scale is a power of two, int16 operands are each shifted to the output's. */
static void prefer_shifts(elk_quantized_combination *how, float a, float b, float output)
{
    int exponents[3];
    if (!elk_is_power_of_two(a, &exponents[0]) || !elk_is_power_of_two(b, &exponents[1]) ||
        !elk_is_power_of_two(output, &exponents[2]) || exponents[0] > exponents[2] ||
        exponents[1] > exponents[2])
        return;
    how->headroom = 0;
    how->output_factor = (elk_multiplier){INT32_MAX, 0};
    for (int i = 0; i < 2; i++)
        how->factors[i] =
            (elk_multiplier){INT32_MAX, elk_clamp(exponents[i] - exponents[2], -31, 0)};
}

/* Products and quotients of scales are rounded to float32, as the reference's are. */
static void choose_factors(const elk_step *step, elk_quantized_combination *how)
{
    const float a = step->inputs[0]->scale, b = step->inputs[1]->scale;
    const float output = step->outputs[0]->scale;
    if (how->operation == ELK_MULTIPLY || how->operation == ELK_PRELU) {
        how->output_factor = elk_multiplier_from_real(a * b / output);
        how->positive_factor = elk_multiplier_from_real(a / output);
    } else if (how->operation == ELK_DIVIDE) {
        how->output_factor = elk_multiplier_from_real(a / (b * output));
    } else if (how->operation == ELK_SQUARED_DIFFERENCE) {
        choose_common_scale(how, HEADROOM_SQUARED, a, b, output);
    } else if (step->inputs[0]->dtype != ELK_INT16) {
        choose_common_scale(how, HEADROOM_8_BIT, a, b, output);
    } else {
        choose_common_scale(how, HEADROOM_16_BIT, a, b, output);
        if (elk_table_bool(step->options, FIELD_POWER_OF_TWO_SCALES, true))
            prefer_shifts(how, a, b, output);
    }
}

static elk_status create_quantized(elk_step *step, elk_quantized_combination *how)
{
    const elk_tensor *tensors[] = {step->inputs[0], step->inputs[1], step->outputs[0]};
    const elk_dtype dtype = tensors[0]->dtype;
    for (size_t i = 0; i < ELK_COUNT_OF(tensors); i++) {
        ELK_TRY(elk_expect_one_scale(tensors[i]));
        ELK_TRY(elk_expect_symmetric_int16(tensors[i]));
    }
    how->zero_points[0] = tensors[0]->zero_point;
    how->zero_points[1] = tensors[1]->zero_point;
    how->output_zero_point = tensors[2]->zero_point;
    choose_factors(step, how);
    if (elk_is_8_bit(dtype)) how->estimate = elk_estimate_sum(how);
    const bool has_kernel = elk_is_8_bit(dtype) && how->operation != ELK_DIVIDE;
    return elk_map(step, dtype, has_kernel ? combine_bytes : combine_quantized_singly, how,
                   sizeof *how);
}

elk_status elk_create_binary(elk_step *step)
{
    const int32_t code = step->op->code;
    const elk_dtype dtype = step->inputs[0]->dtype;
    ELK_TRY(elk_expect_type(step->inputs[1], ELK_TYPE(dtype)));
    ELK_TRY(elk_expect_type(step->outputs[0], ELK_TYPE(dtype)));

    const bool fuses =
        code == ELK_OP_ADD || code == ELK_OP_SUB || code == ELK_OP_MUL || code == ELK_OP_DIV;
    elk_real_range reals;
    ELK_TRY(elk_activation_reals(
        fuses ? elk_table_int8(step->options, FIELD_ACTIVATION, 0) : ELK_ACTIVATION_NONE, &reals));
    if (dtype == ELK_FLOAT32) return create_floats(step, reals);

    const elk_integer_range range = elk_range_in(step->outputs[0], reals);
    elk_quantized_combination how = {.low = (int32_t)range.low, .high = (int32_t)range.high};
    if (find_operation(code, &how.operation)) {
        /* As in the reference, these two take stored values as they are, whatever their scales. */
        const bool is_raw = code == ELK_OP_MAXIMUM || code == ELK_OP_MINIMUM;
        if (is_raw && elk_is_8_bit(dtype))
            return elk_map(step, dtype, combine_bytes, &how, sizeof how);
        if (!is_raw && (elk_is_8_bit(dtype) || elk_is_quantized(step->inputs[0])))
            return create_quantized(step, &how);
    }
    const integer_combination integers = {code, range};
    return elk_map(step, dtype, combine_integers, &integers, sizeof integers);
}
