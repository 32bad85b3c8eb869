/* Activations and other functions of one quantized value, each rounded as the reference does. */
#include "graph/operators/curve.h"
#include "graph/operators/elementwise/mapping.h"
#include "graph/operators/elementwise/unary.h"
#include "kernels/fixed_functions.h"

typedef struct context {
    int32_t code;
    const elk_tensor *input, *output;
    const elk_unary *function;
    elk_rescaling rescaling; /* for the functions that are two straight lines */
} context;

static int32_t centred(const context *c, int32_t value)
{
    return value - c->input->zero_point;
}

static float apply(const elk_unary *function, float x)
{
    return function->real ? function->real(x) : elk_map_float(&function->kernel, x);
}

static float real_result(const context *c, int32_t value)
{
    return apply(c->function, c->input->scale * (float)centred(c, value));
}

static int64_t through_reals(const void *data, int32_t value)
{
    const context *c = data;
    return elk_quantize_steps(real_result(c, value) * (1 / c->output->scale), c->output->zero_point,
                              c->output->dtype);
}

/* The reference truncates this result, where it rounds the others. */
static int64_t square_root(const void *data, int32_t value)
{
    const context *c = data;
    return elk_quantize_steps(truncf(real_result(c, value) / c->output->scale),
                              c->output->zero_point, c->output->dtype);
}

static int64_t rescale(const void *data, int32_t value)
{
    return elk_rescale_word(&((const context *)data)->rescaling, value);
}

static int64_t leaky_relu_with_negative_slope(const void *data, int32_t value)
{
    const context *c = data;
    const int32_t x = centred(c, value);
    if (x >= 0) return rescale(data, value);
    return c->output->zero_point - (int64_t)elk_rescale(x, c->rescaling.negative_factor);
}

/* The reference fails on a negative value, which a table cannot: it gives what zero does. */
static int64_t reciprocal_root(const void *data, int32_t value)
{
    enum { FRACTION_BITS = 20 };
    const context *c = data;
    if (centred(c, value) <= 0) return INT32_MAX;
    elk_multiplier root = elk_fixed_reciprocal_root(centred(c, value));
    root.exponent += FRACTION_BITS;
    elk_multiplier factor =
        elk_multiplier_from_real(1.0 / (sqrtf(c->input->scale) * c->output->scale));
    factor.exponent -= FRACTION_BITS;
    return (int64_t)elk_rescale(elk_rescale(1, root), factor) + c->output->zero_point;
}

/* The mantissa in 15 bits. */
static int32_t short_mantissa(elk_multiplier factor)
{
    return elk_fixed_saturate(elk_rounding_shift(factor.mantissa, 16), 15);
}

/* x times a gate that rises from 0 at -3 to 1 at 3, all in 16-bit words. */
static int64_t hard_swish(const void *data, int32_t value)
{
    enum { HEADROOM = 7, BITS = 15 };
    const context *c = data;
    const float fine_scale = c->input->scale / (1 << HEADROOM);
    const elk_multiplier to_output = elk_multiplier_from_real(fine_scale / c->output->scale);
    const elk_multiplier to_gate = elk_multiplier_from_real(fine_scale / (3.0f / (1 << BITS)));
    const int32_t x = centred(c, value) * (1 << HEADROOM);

    /* The last bit of a left shift follows the multiplication, so that it alone saturates. */
    const int left = elk_multiplier_left_shift(to_gate), late = left > 0;
    int32_t gate = elk_fixed_saturate(x * (INT64_C(1) << (left - late)), BITS);
    gate = elk_fixed_multiply(gate, short_mantissa(to_gate), BITS);
    gate = elk_fixed_saturate(gate * (INT64_C(1) << late), BITS);
    gate = (elk_rounding_shift(gate, elk_multiplier_right_shift(to_gate)) + (1 << BITS)) / 2;

    const int32_t product =
        gate * elk_fixed_multiply(x, short_mantissa(to_output), BITS) / (1 << BITS);
    return elk_rounding_shift(product, elk_multiplier_right_shift(to_output)) *
               (INT64_C(1) << elk_multiplier_left_shift(to_output)) +
           c->output->zero_point;
}

/* Outside their domains, LOG gives the lowest value and RSQRT the highest. */
static double curve_height(const void *data, double x)
{
    const context *c = data;
    if (x <= 0 && c->code == ELK_OP_LOG) return INT16_MIN * c->output->scale;
    if (x <= 0 && c->code == ELK_OP_RSQRT) return INT16_MAX * c->output->scale;
    return apply(c->function, (float)x);
}

static const char *follow_curve(const elk_block *block)
{
    block->kernels->follow_curve(block->parameters, block->inputs[0], block->output, block->count);
    return NULL;
}

static elk_status create_curve(elk_step *step, const context *c)
{
    elk_curve curve;
    elk_curve_fit(&(elk_curve_source){curve_height, c, c->input->scale, c->output->scale,
                                      c->input->zero_point, true},
                  &curve);
    return elk_map(step, ELK_INT16, follow_curve, &curve, sizeof curve);
}

static const char *follow_sigmoid(const elk_block *block)
{
    block->kernels->follow_sigmoid(block->parameters, block->inputs[0], block->output,
                                   block->count);
    return NULL;
}

static elk_status create_sigmoid(elk_step *step, elk_squash function)
{
    ELK_TRY(elk_expect_quantization(step->outputs[0], INT16_MAX + 1, 0));
    elk_sigmoid_curve curve;
    elk_sigmoid_curve_fit(function, step->inputs[0]->scale, &curve);
    return elk_map(step, ELK_INT16, follow_sigmoid, &curve, sizeof curve);
}

static const char *rescale_words(const elk_block *block)
{
    block->kernels->rescale_words(block->parameters, block->inputs[0], block->output, block->count);
    return NULL;
}

static bool is_clamp(const elk_unary *function)
{
    return !function->real && function->kernel.function == ELK_FLOAT_CLAMP;
}

static elk_value_function form_of(int32_t code, const elk_unary *function)
{
    switch (code) {
    case ELK_OP_ABS: return rescale;
    case ELK_OP_HARD_SWISH: return hard_swish;
    case ELK_OP_LEAKY_RELU:
        return function->kernel.slope < 0 ? leaky_relu_with_negative_slope : rescale;
    case ELK_OP_RSQRT: return reciprocal_root;
    case ELK_OP_SQRT: return square_root;
    default: return is_clamp(function) ? rescale : through_reals;
    }
}

static elk_rescaling rescaling_of(const elk_step *step, const elk_unary *function)
{
    const elk_tensor *input = step->inputs[0], *output = step->outputs[0];
    const elk_float_map *kernel = &function->kernel;
    const float slope = step->op->code == ELK_OP_LEAKY_RELU ? fabsf(kernel->slope) : 1;
    const elk_integer_range range =
        is_clamp(function) ? elk_range_in(output, (elk_real_range){kernel->low, kernel->high})
                           : elk_range_of(output->dtype);
    return (elk_rescaling){
        .input_zero_point = input->zero_point,
        .output_zero_point = output->zero_point,
        .low = (int32_t)range.low,
        .high = (int32_t)range.high,
        .factor = elk_multiplier_from_real(input->scale / output->scale),
        .negative_factor = elk_multiplier_from_real(input->scale * slope / output->scale),
        .is_absolute = step->op->code == ELK_OP_ABS,
    };
}

elk_status elk_create_quantized_unary(elk_step *step, const elk_unary *function)
{
    const elk_tensor *input = step->inputs[0], *output = step->outputs[0];
    const int32_t code = step->op->code;
    const elk_float_map *kernel = &function->kernel;
    ELK_TRY(elk_expect_one_scale(input));
    ELK_TRY(elk_expect_one_scale(output));
    if (code != ELK_OP_GELU) ELK_TRY(elk_expect_symmetric_int16(input));
    ELK_TRY(elk_expect_symmetric_int16(output));
    ELK_REQUIRE(isfinite(kernel->slope), "alpha is %g, and must be finite", (double)kernel->slope);
    const context c = {code, input, output, function, rescaling_of(step, function)};
    const elk_value_function form = form_of(code, function);

    /* A table of every int16 would take 128 KiB, so the usual functions do without. */
    if (input->dtype == ELK_INT16) {
        if (code == ELK_OP_LOGISTIC) return create_sigmoid(step, ELK_SQUASH_LOGISTIC);
        if (code == ELK_OP_TANH) return create_sigmoid(step, ELK_SQUASH_TANH);
        if (code == ELK_OP_EXP || code == ELK_OP_LOG || code == ELK_OP_RSQRT || code == ELK_OP_GELU)
            return create_curve(step, &c);
        if (form == rescale)
            return elk_map(step, ELK_INT16, rescale_words, &c.rescaling, sizeof c.rescaling);
    }
    /* Only LEAKY_RELU's slope and GELU's choice of function come from the options. */
    const uint32_t option =
        code == ELK_OP_LEAKY_RELU ? elk_float_bits(kernel->slope) : kernel->function;
    return elk_map_by_table(step, option, form, &c);
}
