/* QUANTIZE, DEQUANTIZE and CAST: the same values in another type. NumericVerify is a DEQUANTIZE
 * that gives its distance from the values expected. */
#include "format/flat/flexbuffer.h"
#include "graph/operators/elementwise/elementwise.h"
#include "graph/operators/elementwise/mapping.h"
#include "graph/operators/narrow/narrow.h"
#include "kernels/kernels.h"

/* How the integers of a tensor, or of one of its channels, stand for reals. */
typedef struct coding {
    elk_dtype dtype;
    float scale;
    int32_t zero_point;
    elk_integer_range range;
} coding;

static coding coding_of(const elk_tensor *tensor)
{
    return (coding){tensor->dtype, tensor->scale, tensor->zero_point, elk_range_of_tensor(tensor)};
}

static elk_byte_coding byte_coding(const coding *bytes)
{
    const uint8_t flip = elk_flip(bytes->dtype);
    return (elk_byte_coding){bytes->scale, bytes->zero_point + flip, flip};
}

/* Keeps a block's results within int4, uint4 or int2, if `range` is of such a type. */
static void clamp_if_narrow(const elk_block *block, elk_integer_range range)
{
    const elk_dtype dtype = block->output_type;
    if (!elk_is_8_bit(dtype) || range.high >= INT8_MAX) return;
    const uint8_t flip = elk_flip(dtype);
    const uint8_t low = (uint8_t)(range.low + flip), high = (uint8_t)(range.high + flip);
    uint8_t *output = block->output;
    for (size_t i = 0, count = block->count; i < count; i++) {
        const uint8_t value = output[i] ^ flip;
        output[i] = (value < low ? low : value > high ? high : value) ^ flip;
    }
}

static const char *quantize_block(const elk_block *block)
{
    const coding *to = block->parameters;
    if (to->dtype == ELK_INT16) {
        block->kernels->quantize_words(to->scale, to->zero_point, block->inputs[0], block->output,
                                       block->count);
    } else {
        const elk_byte_coding bytes = byte_coding(to);
        block->kernels->quantize(&bytes, block->inputs[0], block->output, block->count);
        clamp_if_narrow(block, to->range);
    }
    return NULL;
}

static const char *dequantize_block(const elk_block *block)
{
    const coding *from = block->parameters;
    if (from->dtype == ELK_INT16) {
        block->kernels->dequantize_words(from->scale, from->zero_point, block->inputs[0],
                                         block->output, block->count);
    } else {
        const elk_byte_coding bytes = byte_coding(from);
        block->kernels->dequantize(&bytes, block->inputs[0], block->output, block->count);
    }
    return NULL;
}

static const char *cast_block(const elk_block *block)
{
    elk_convert(block->kernels, block->input_type, block->inputs[0], block->output_type,
                block->output, block->count);
    clamp_if_narrow(block, *(const elk_integer_range *)block->parameters);
    return NULL;
}

elk_status elk_create_cast(elk_step *step)
{
    const elk_tensor *output = step->outputs[0];
    const coding unscaled = {.dtype = step->inputs[0]->dtype, .scale = 1};
    ELK_TRY(elk_expect_type(output, ELK_TYPES_CONVERTIBLE));
    if ((ELK_TYPE(unscaled.dtype) & ELK_TYPES_QUANTIZED) && output->dtype == ELK_FLOAT32)
        return elk_map(step, ELK_FLOAT32, dequantize_block, &unscaled, sizeof unscaled);
    const elk_integer_range range = elk_range_of_tensor(output);
    return elk_map(step, output->dtype, cast_block, &range, sizeof range);
}

/* A scale for each channel. */

/* The tensors are taken as (outer, channels, inner). */
typedef struct channels {
    coding common;
    elk_dtype real_type;
    const float *scales;
    const int32_t *zero_points;
    size_t count, channels, inner;
} channels;

static channels channels_of(const elk_tensor *tensor, elk_dtype real_type)
{
    const int axis = tensor->scale_count > 1 ? tensor->quantized_dimension : -1;
    return (channels){.common = coding_of(tensor),
                      .real_type = real_type,
                      .scales = tensor->scales,
                      .zero_points = tensor->zero_points,
                      .count = tensor->count,
                      .channels = tensor->scale_count,
                      .inner = elk_shape_product(&tensor->shape, axis + 1, tensor->shape.rank)};
}

enum { CHUNK = 256 };

/* Writes the scale and zero point of each of `count` elements, from number `first`. */
static void spread_codings(const channels *plan, size_t first, size_t count, float *scales,
                           float *zeros)
{
    size_t channel = first / plan->inner % plan->channels, left = plan->inner - first % plan->inner;
    for (size_t i = 0; i < count; left = plan->inner) {
        const float scale = plan->scales[channel], zero = (float)plan->zero_points[channel];
        for (const size_t end = elk_min_size(count, i + left); i < end; i++) {
            scales[i] = scale;
            zeros[i] = zero;
        }
        channel = channel + 1 < plan->channels ? channel + 1 : 0;
    }
}

static elk_status quantize_channels(const elk_run *run)
{
    const channels *plan = run->parameters;
    const coding *to = &plan->common;
    const uint8_t *input = run->inputs[0];
    for (size_t first = 0; first < plan->count; first += CHUNK) {
        const size_t count = elk_min_size(CHUNK, plan->count - first);
        float reals[CHUNK], scales[CHUNK], zeros[CHUNK];
        spread_codings(plan, first, count, scales, zeros);
        elk_convert(&run->kernels->elementwise, plan->real_type,
                    input + first * elk_dtype_size(plan->real_type), ELK_FLOAT32, reals, count);
        for (size_t i = 0; i < count; i++) {
            const int32_t value =
                elk_quantize_steps(reals[i] / scales[i], (int32_t)zeros[i], to->dtype);
            elk_set_integer(run->outputs[0], to->dtype, first + i, elk_clamp_to(value, to->range));
        }
    }
    return ELK_OK;
}

static elk_status dequantize_channels(const elk_run *run)
{
    const channels *plan = run->parameters;
    const elk_elementwise_kernels *kernels = &run->kernels->elementwise;
    const elk_dtype from = plan->common.dtype, to = plan->real_type;
    for (size_t first = 0; first < plan->count; first += CHUNK) {
        const size_t count = elk_min_size(CHUNK, plan->count - first);
        float reals[CHUNK + ELK_TENSOR_SLACK / sizeof(float)], scales[CHUNK], zeros[CHUNK];
        spread_codings(plan, first, count, scales, zeros);
        elk_convert(kernels, from, (const uint8_t *)run->inputs[0] + first * elk_dtype_size(from),
                    ELK_FLOAT32, reals, count);
        for (size_t i = 0; i < count; i++) reals[i] = scales[i] * (reals[i] - zeros[i]);
        elk_convert(kernels, ELK_FLOAT32, reals, to,
                    (uint8_t *)run->outputs[0] + first * elk_dtype_size(to), count);
    }
    return ELK_OK;
}

/* Leaves nothing in `created` if the `quantized` tensor has several scales. */
static elk_status create_conversion(elk_step *step, const elk_tensor *quantized,
                                    elk_block_function function)
{
    ELK_TRY(elk_expect_scale(quantized));
    if (quantized->scale_count > 1) return ELK_OK;
    const coding how = coding_of(quantized);
    return elk_map_as_floats(step, step->outputs[0]->dtype, function, &how, sizeof how);
}

static elk_status reshape_conversion(elk_step *step, const elk_tensor *quantized,
                                     const elk_tensor *reals, elk_run_function run_channels)
{
    if (step->created) return elk_reshape_mapping(step);
    ELK_TRY(elk_step_output(step, 0, step->outputs[0]->dtype, &step->inputs[0]->shape));
    ELK_TRY(elk_expect_scale_for_each_channel(quantized));
    const channels plan = channels_of(quantized, reals->dtype);
    return elk_step_finish(step, run_channels, &plan, sizeof plan);
}

/* From one scale to another. */

static int64_t requantize(const void *context, int32_t value)
{
    const elk_rescaling *how = context;
    const int32_t centred = elk_clamp((int64_t)value - how->input_zero_point, INT32_MIN, INT32_MAX);
    return elk_clamp((int64_t)elk_rescale(centred, how->factor) + how->output_zero_point, how->low,
                     how->high);
}

static const char *requantize_singly(const elk_block *block)
{
    for (size_t i = 0; i < block->count; i++) {
        const int32_t value = (int32_t)elk_integer_at(block->inputs[0], block->input_type, i);
        elk_set_integer(block->output, block->output_type, i, requantize(block->parameters, value));
    }
    return NULL;
}

/* The input, the output or both are int16, and the other has 8 bits. */
static const char *requantize_as_words(const elk_block *block)
{
    const elk_elementwise_kernels *kernels = block->kernels;
    elk_block_buffer buffer;
    const void *input = block->inputs[0];
    void *output = block->output_type == ELK_INT16 ? block->output : &buffer;
    if (block->input_type != ELK_INT16) {
        elk_convert(kernels, block->input_type, input, ELK_INT16, &buffer, block->count);
        input = &buffer;
    }
    kernels->rescale_words(block->parameters, input, output, block->count);
    if (block->output_type != ELK_INT16)
        elk_convert(kernels, ELK_INT16, output, block->output_type, block->output, block->count);
    return NULL;
}

static elk_status create_requantize(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *output = step->outputs[0];
    ELK_TRY(elk_expect_type(output, ELK_TYPES_QUANTIZED | ELK_TYPE(ELK_INT32)));
    ELK_TRY(elk_expect_one_scale(input));
    ELK_TRY(elk_expect_one_scale(output));
    const elk_integer_range range = elk_range_of_tensor(output);
    const elk_multiplier factor = elk_multiplier_from_real((double)input->scale / output->scale);
    const elk_rescaling how = {.input_zero_point = input->zero_point,
                               .output_zero_point = output->zero_point,
                               .low = (int32_t)range.low,
                               .high = (int32_t)range.high,
                               .factor = factor,
                               .negative_factor = factor};
    if (elk_is_8_bit(input->dtype) && elk_is_8_bit(output->dtype))
        return elk_map_by_table(step, output->narrow_bits, requantize, &how);
    const bool is_wide = input->dtype == ELK_INT32 || output->dtype == ELK_INT32;
    return elk_map(step, output->dtype, is_wide ? requantize_singly : requantize_as_words, &how,
                   sizeof how);
}

elk_status elk_create_quantize(elk_step *step)
{
    const elk_tensor *output = step->outputs[0];
    if (!elk_is_real(step->inputs[0]->dtype)) return create_requantize(step);
    if (output->dtype == ELK_FLOAT16) return elk_create_cast(step);
    ELK_TRY(elk_expect_type(output, ELK_TYPES_QUANTIZED));
    return create_conversion(step, output, quantize_block);
}

elk_status elk_reshape_quantize(elk_step *step)
{
    return reshape_conversion(step, step->outputs[0], step->inputs[0], quantize_channels);
}

elk_status elk_create_dequantize(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    if (input->blocks) return elk_create_blockwise_dequantize(step);
    ELK_TRY(elk_step_expand(step, 0));
    if (!elk_is_half(step->outputs[0]->dtype) || elk_is_real(input->dtype))
        ELK_TRY(elk_expect_output(step, 0, ELK_FLOAT32));
    if (elk_is_real(input->dtype)) return elk_create_cast(step);
    return create_conversion(step, input, dequantize_block);
}

elk_status elk_reshape_dequantize(elk_step *step)
{
    if (step->inputs[0]->blocks) return elk_reshape_blockwise_dequantize(step);
    return reshape_conversion(step, step->inputs[0], step->outputs[0], dequantize_channels);
}

/* NumericVerify. */

typedef struct verification {
    channels input; /* first, for dequantize_channels() */
    float tolerance;
} verification;

static elk_status run_verification(const elk_run *run)
{
    const verification *plan = run->parameters;
    const float *expected = run->inputs[1];
    float *output = run->outputs[0];
    ELK_TRY(dequantize_channels(run));
    for (size_t i = 0; i < plan->input.count; i++) {
        output[i] -= expected[i];
        if (fabsf(output[i]) > plan->tolerance)
            return elk_fail(ELK_INVALID_ARGUMENT,
                            "value %zu is %g from the %g expected, and the tolerance is %g", i,
                            (double)output[i], (double)expected[i], (double)plan->tolerance);
    }
    return ELK_OK;
}

elk_status elk_create_numeric_verify(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_expect_type(step->inputs[1], ELK_TYPE(ELK_FLOAT32)));
    ELK_TRY(elk_expect_output(step, 0, ELK_FLOAT32));
    if (!elk_is_real(input->dtype)) ELK_TRY(elk_expect_scale(input));

    const elk_bytes bytes = step->op->custom_options;
    elk_reader reader = {.data = bytes.data, .size = bytes.size};
    const elk_flex options = elk_flex_root(&reader);
    const double steps = elk_flex_real(elk_flex_lookup(options, "tolerance"), 0);
    const bool may_fail = elk_flex_integer(elk_flex_lookup(options, "log_if_failed"), 0) != 0;
    ELK_REQUIRE(!reader.damage, "its options are missing or damaged");

    /* With a tolerance of under a tenth of a step, the reference only measures. */
    const float tolerance = may_fail && steps >= 0.1 ? (float)steps * input->scale : INFINITY;
    return elk_step_keep(step, &tolerance, sizeof tolerance);
}

elk_status elk_reshape_numeric_verify(elk_step *step)
{
    static const float one = 1;
    static const int32_t zero = 0;
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_expect_count(step->inputs[1], input->count));
    ELK_TRY(elk_step_output(step, 0, ELK_FLOAT32, &input->shape));
    verification plan = {channels_of(input, ELK_FLOAT32), *(const float *)step->created};
    if (elk_is_real(input->dtype)) {
        plan.input.scales = &one;
        plan.input.zero_points = &zero;
        plan.input.channels = 1;
    }
    return elk_step_finish(step, run_verification, &plan, sizeof plan);
}
