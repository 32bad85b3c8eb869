/* QUANTIZE, DEQUANTIZE and CAST: the same values in another type. */
#include "graph/operators/elementwise/elementwise.h"
#include "graph/operators/elementwise/mapping.h"

/* A tensor's scales, with the elements that each applies to. */
typedef struct channels {
    elk_dtype dtype;
    const float *scales;
    const int32_t *zero_points;
    size_t outer, count, inner;
} channels;

static channels channels_of(const elk_tensor *tensor)
{
    return (channels){.dtype = tensor->dtype,
                      .scales = tensor->scales,
                      .zero_points = tensor->zero_points,
                      .count = tensor->scale_count};
}

/* Leaves nothing in `created` if the `quantized` tensor has several scales. */
static elk_status create_conversion(elk_step *step, const elk_tensor *quantized, elk_dtype dtype,
                                    elk_block_function function)
{
    ELK_TRY(elk_expect_scale(quantized));
    const channels scales = channels_of(quantized);
    return scales.count == 1 ? elk_map(step, dtype, function, &scales, sizeof scales)
                             : elk_expect_output(step, 0, dtype);
}

static elk_status reshape_conversion(elk_step *step, const elk_tensor *quantized,
                                     elk_run_function run_channels)
{
    if (step->created) return elk_reshape_mapping(step);
    const elk_shape *shape = &step->inputs[0]->shape;
    ELK_TRY(elk_step_output(step, 0, step->outputs[0]->dtype, shape));
    ELK_TRY(elk_expect_scale_for_each_channel(quantized));
    channels scales = channels_of(quantized);
    scales.outer = elk_shape_product(shape, 0, quantized->quantized_dimension);
    scales.inner = elk_shape_product(shape, quantized->quantized_dimension + 1, shape->rank);
    return elk_step_finish(step, run_channels, &scales, sizeof scales);
}

static elk_byte_coding byte_coding(elk_dtype dtype, float scale, int32_t zero_point)
{
    return (elk_byte_coding){scale, zero_point + elk_flip(dtype), elk_flip(dtype)};
}

static void quantize_span(const channels *to, size_t channel, const float *input, void *output,
                          size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        elk_set_integer(output, to->dtype, i,
                        elk_quantize_steps(input[i] / to->scales[channel], to->zero_points[channel],
                                           to->dtype));
}

static void dequantize_span(const channels *from, size_t channel, const void *input, float *output,
                            size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        output[i] = from->scales[channel] *
                    (float)(elk_integer_at(input, from->dtype, i) - from->zero_points[channel]);
}

static elk_status quantize_channels(const elk_run *run)
{
    const channels *to = run->parameters;
    for (size_t span = 0; span < to->outer * to->count; span++)
        quantize_span(to, span % to->count, run->inputs[0], run->outputs[0], span * to->inner,
                      to->inner);
    return ELK_OK;
}

static elk_status dequantize_channels(const elk_run *run)
{
    const channels *from = run->parameters;
    for (size_t span = 0; span < from->outer * from->count; span++)
        dequantize_span(from, span % from->count, run->inputs[0], run->outputs[0],
                        span * from->inner, from->inner);
    return ELK_OK;
}

static const char *quantize_block(const elk_block *block)
{
    const channels *to = block->parameters;
    if (elk_is_8_bit(to->dtype)) {
        const elk_byte_coding coding = byte_coding(to->dtype, to->scales[0], to->zero_points[0]);
        block->kernels->quantize(&coding, block->inputs[0], block->output, block->count);
    } else {
        quantize_span(to, 0, block->inputs[0], block->output, 0, block->count);
    }
    return NULL;
}

static const char *dequantize_block(const elk_block *block)
{
    const channels *from = block->parameters;
    if (elk_is_8_bit(from->dtype)) {
        const elk_byte_coding coding =
            byte_coding(from->dtype, from->scales[0], from->zero_points[0]);
        block->kernels->dequantize(&coding, block->inputs[0], block->output, block->count);
    } else {
        dequantize_span(from, 0, block->inputs[0], block->output, 0, block->count);
    }
    return NULL;
}

typedef struct requantization {
    int32_t input_zero_point, output_zero_point;
    elk_multiplier factor;
} requantization;

static int64_t requantize(const void *context, int32_t value)
{
    const requantization *how = context;
    const int32_t centred = elk_clamp((int64_t)value - how->input_zero_point, INT32_MIN, INT32_MAX);
    return (int64_t)elk_rescale(centred, how->factor) + how->output_zero_point;
}

static const char *requantize_block(const elk_block *block)
{
    const elk_integer_range range = elk_range_of(block->output_type);
    for (size_t i = 0; i < block->count; i++) {
        const int32_t value = (int32_t)elk_integer_at(block->inputs[0], block->input_type, i);
        elk_set_integer(block->output, block->output_type, i,
                        elk_clamp_to(requantize(block->parameters, value), range));
    }
    return NULL;
}

static elk_status create_requantize(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *output = step->outputs[0];
    ELK_TRY(elk_expect_type(output, ELK_TYPES_QUANTIZED | ELK_TYPE(ELK_INT32)));
    ELK_TRY(elk_expect_one_scale(input));
    ELK_TRY(elk_expect_one_scale(output));
    const requantization how = {input->zero_point, output->zero_point,
                                elk_multiplier_from_real((double)input->scale / output->scale)};
    if (elk_is_8_bit(input->dtype)) return elk_map_by_table(step, 0, requantize, &how);
    return elk_map(step, output->dtype, requantize_block, &how, sizeof how);
}

elk_status elk_create_quantize(elk_step *step)
{
    const elk_tensor *output = step->outputs[0];
    if (step->inputs[0]->dtype != ELK_FLOAT32) return create_requantize(step);
    ELK_TRY(elk_expect_type(output, ELK_TYPES_QUANTIZED));
    return create_conversion(step, output, output->dtype, quantize_block);
}

elk_status elk_reshape_quantize(elk_step *step)
{
    return reshape_conversion(step, step->outputs[0], quantize_channels);
}

static const char *widen_halves(const elk_block *block)
{
    const uint16_t *input = block->inputs[0];
    float *output = block->output;
    for (size_t i = 0; i < block->count; i++) output[i] = elk_half_to_float(input[i]);
    return NULL;
}

elk_status elk_create_dequantize(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    if (input->dtype == ELK_FLOAT16) return elk_map(step, ELK_FLOAT32, widen_halves, NULL, 0);
    return create_conversion(step, input, ELK_FLOAT32, dequantize_block);
}

elk_status elk_reshape_dequantize(elk_step *step)
{
    return reshape_conversion(step, step->inputs[0], dequantize_channels);
}

static bool is_real(elk_dtype dtype)
{
    return dtype == ELK_FLOAT32 || dtype == ELK_FLOAT16;
}

static float real_at(const void *data, elk_dtype dtype, size_t index)
{
    if (dtype == ELK_FLOAT32) return ((const float *)data)[index];
    if (dtype == ELK_FLOAT16) return elk_half_to_float(((const uint16_t *)data)[index]);
    return (float)elk_integer_at(data, dtype, index);
}

static const char *cast_block(const elk_block *block)
{
    const elk_dtype from = block->input_type, to = block->output_type;
    const elk_integer_range range = elk_range_of(to);
    const void *input = block->inputs[0];
    for (size_t i = 0; i < block->count; i++) {
        if (to == ELK_FLOAT32)
            ((float *)block->output)[i] = real_at(input, from, i);
        else if (to == ELK_FLOAT16)
            ((uint16_t *)block->output)[i] = elk_float_to_half(real_at(input, from, i));
        else if (!is_real(from))
            elk_set_integer(block->output, to, i, elk_integer_at(input, from, i));
        else if (to == ELK_BOOL)
            elk_set_integer(block->output, to, i, real_at(input, from, i) != 0);
        else
            elk_set_integer(block->output, to, i, elk_truncate(real_at(input, from, i), range));
    }
    return NULL;
}

elk_status elk_create_cast(elk_step *step)
{
    const elk_dtype from = step->inputs[0]->dtype, to = step->outputs[0]->dtype;
    if (!elk_is_8_bit(from) || to != ELK_FLOAT32) return elk_map(step, to, cast_block, NULL, 0);
    static const float one = 1;
    static const int32_t zero = 0;
    const channels unscaled = {.dtype = from, .scales = &one, .zero_points = &zero, .count = 1};
    return elk_map(step, to, dequantize_block, &unscaled, sizeof unscaled);
}
