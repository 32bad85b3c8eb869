/* Arithmetic on two quantized tensors, rounded as the reference does. */
#include "graph/operators/elementwise/binary.h"
#include "graph/operators/elementwise/mapping.h"
#include "kernels/fixed_functions.h"

/* In the options of ADD and SUB. */
enum { FIELD_POWER_OF_TWO_SCALES = 1 };

/* Bits that operands are shifted left by, before they are brought to one scale. */
enum { HEADROOM_8_BIT = 20, HEADROOM_16_BIT = 15, HEADROOM_SQUARED = 7 };

static const char *combine_bytes(const elk_block *block)
{
    block->kernels->combine_bytes(block->parameters, elk_flip(block->output_type), block->inputs[0],
                                  block->inputs[1], block->output, block->count);
    return NULL;
}

static const char *combine_words(const elk_block *block)
{
    elk_block_buffer buffer;
    const void *b = block->inputs[1];
    void *output = block->output_type == ELK_INT16 ? block->output : &buffer;
    if (block->input_type != ELK_INT16) {
        elk_convert(block->kernels, block->input_type, b, ELK_INT16, &buffer, block->count);
        b = &buffer;
    }
    block->kernels->combine_words(block->parameters, block->inputs[0], b, output, block->count);
    if (block->output_type != ELK_INT16)
        elk_convert(block->kernels, ELK_INT16, output, block->output_type, block->output,
                    block->count);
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

static const char *divide_quantized(const elk_block *block)
{
    const elk_quantized_combination *how = block->parameters;
    const elk_dtype dtype = block->output_type;
    for (size_t i = 0; i < block->count; i++) {
        const int32_t a = (int32_t)elk_integer_at(block->inputs[0], dtype, i) - how->zero_points[0];
        const int32_t b = (int32_t)elk_integer_at(block->inputs[1], dtype, i) - how->zero_points[1];
        if (b == 0) return ELK_ZERO_DIVISOR;
        const int64_t result = quantized_quotient(a, b, how->output_factor);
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

        /* From two words of 15 fraction bits to a byte of 7, the product first rounds to a word. */
        const bool narrows = step->outputs[0]->dtype != step->inputs[0]->dtype;
        if (narrows && a * b / output == 0x1p-23f)
            how->output_factor = (elk_multiplier){1 << 16, -8};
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

static elk_status read_quantization(const elk_step *step, elk_quantized_combination *how)
{
    const elk_tensor *tensors[] = {step->inputs[0], step->inputs[1], step->outputs[0]};

    /* The other operations on words would overflow with zero points. */
    const bool has_room = how->operation == ELK_DIVIDE || elk_is_8_bit(tensors[1]->dtype);
    for (size_t i = 0; i < ELK_COUNT_OF(tensors); i++) {
        ELK_TRY(elk_expect_one_scale(tensors[i]));
        if (!has_room) ELK_TRY(elk_expect_symmetric_int16(tensors[i]));
    }
    how->zero_points[0] = tensors[0]->zero_point;
    how->zero_points[1] = tensors[1]->zero_point;
    how->output_zero_point = tensors[2]->zero_point;
    choose_factors(step, how);
    if (elk_is_8_bit(tensors[0]->dtype)) how->estimate = elk_estimate_sum(how);
    return ELK_OK;
}

elk_status elk_create_quantized_binary(elk_step *step, elk_operation operation,
                                       elk_integer_range range)
{
    elk_quantized_combination how = {operation, .low = (int32_t)range.low,
                                     .high = (int32_t)range.high};

    /* As in the reference, these two take stored values as they are, whatever their scales. */
    if (operation != ELK_MAXIMUM && operation != ELK_MINIMUM)
        ELK_TRY(read_quantization(step, &how));
    const elk_block_function function = operation == ELK_DIVIDE                ? divide_quantized
                                        : elk_is_8_bit(step->inputs[0]->dtype) ? combine_bytes
                                                                               : combine_words;
    return elk_map(step, step->outputs[0]->dtype, function, &how, sizeof how);
}
