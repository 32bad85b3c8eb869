/* Decides from its tensors' types and scales how a convolution or a matrix product computes. */
#include "graph/operators/matrix/arithmetic.h"

#include "graph/operators/numbers.h"
#include "graph/operators/operands.h"

/* A package keeps its file, so a packed copy of larger weights would double their memory. */
enum { MOST_COPIED_BYTES = 136 << 10 };

#define REAL_TYPES (ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(ELK_FLOAT16))

static bool is_real(const elk_tensor *tensor)
{
    return ELK_TYPE(tensor->dtype) & REAL_TYPES;
}

static elk_status check_types(const elk_step *step, const elk_linear_kind *kind)
{
    const elk_tensor *input = step->inputs[kind->input], *biases = elk_linear_biases(step, kind);
    uint32_t weight_types = ELK_TYPE(input->dtype), bias_types = ELK_TYPE(ELK_INT32);
    if (is_real(input)) {
        weight_types = REAL_TYPES | ELK_TYPES_8_BIT;
        bias_types = REAL_TYPES;
    } else if (input->dtype == ELK_INT16) {
        weight_types |= ELK_TYPE(ELK_INT8);
        bias_types |= ELK_TYPE(ELK_INT64);
    }
    if (!elk_is_8_bit(input->dtype) || !(kind->wider_outputs & ELK_TYPE(step->outputs[0]->dtype)))
        ELK_TRY(elk_expect_type_kept(step, (size_t)kind->input));
    ELK_TRY(elk_expect_type(step->inputs[ELK_LINEAR_WEIGHTS], weight_types));
    return biases ? elk_expect_type(biases, bias_types) : ELK_OK;
}

static bool has_zero_points(const elk_tensor *weights)
{
    for (size_t i = 0; i < weights->scale_count; i++)
        if (weights->zero_points[i] != 0) return true;
    return false;
}

static elk_status check_scales(const elk_step *step, const elk_linear_kind *kind)
{
    const elk_tensor *input = step->inputs[kind->input], *output = step->outputs[0];
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    if (is_real(weights) || output->dtype == ELK_INT32) return ELK_OK;
    if (!is_real(input)) {
        ELK_TRY(elk_expect_one_scale(input));
        ELK_TRY(elk_expect_one_scale(output));
        ELK_TRY(elk_expect_symmetric_int16(input));
    }
    ELK_REQUIRE(weights->scale_count > 0, "the weights '%s' have no scale", weights->name);
    for (size_t i = 0; i < weights->scale_count; i++)
        ELK_REQUIRE(isfinite(weights->scales[i]) && weights->scales[i] >= 0,
                    "the weights '%s' have the scale %g", weights->name, weights->scales[i]);
    /* Old converters stored the int8 weights of a float layer under this type. */
    ELK_SUPPORT(!is_real(input) || weights->dtype != ELK_UINT8 || !has_zero_points(weights),
                "the weights '%s' of a float layer are uint8 with a zero point, and must be int8",
                weights->name);
    return ELK_OK;
}

static elk_status describe_output(const elk_step *step, const elk_linear_kind *kind,
                                  elk_output_stage *out)
{
    const elk_tensor *output = step->outputs[0];
    const int activation =
        kind->activation_field == ELK_LINEAR_NONE
            ? ELK_ACTIVATION_NONE
            : elk_table_int8(step->options, kind->activation_field, ELK_ACTIVATION_NONE);
    elk_real_range reals;
    ELK_TRY(elk_activation_reals(activation, &reals));
    *out = (elk_output_stage){.real_low = reals.low, .real_high = reals.high};
    if (is_real(output) || output->dtype == ELK_INT32) return ELK_OK;
    const elk_integer_range range = elk_range_in(output, reals);
    out->zero_point = output->zero_point;
    out->low = (int32_t)range.low;
    out->high = (int32_t)range.high;
    return ELK_OK;
}

elk_status elk_linear_check(const elk_step *step, const elk_linear_kind *kind)
{
    ELK_TRY(check_types(step, kind));
    ELK_TRY(check_scales(step, kind));
    elk_output_stage stage;
    return describe_output(step, kind, &stage);
}

static bool has_channel_scales(const elk_step *step, const elk_linear_kind *kind)
{
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    return weights->scale_count <= 1 ||
           weights->quantized_dimension == elk_linear_channel_axis(step, kind);
}

static elk_status expect_channel_scales(const elk_step *step, const elk_linear_kind *kind)
{
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    ELK_SUPPORT(weights->scale_count <= 1 ||
                    (weights->dtype != ELK_UINT8 && has_channel_scales(step, kind)),
                "the weights '%s' are %s with %zu scales along axis %d; only signed weights may "
                "have several, one for each output channel",
                weights->name, elk_dtype_name(weights->dtype), weights->scale_count,
                weights->quantized_dimension);
    return ELK_OK;
}

/* Integer weights that the hybrid kernels cannot take are widened instead. So are a depthwise
 * layer's, which are few. Its input is still rounded, or its results would be far from LiteRT's. */
static elk_status choose_real_arithmetic(const elk_step *step, elk_linear_request *request)
{
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    elk_convolution_layer *layer = &request->layer;
    layer->dtype = ELK_FLOAT32;
    if (is_real(weights)) return ELK_OK;
    const bool is_transposed = request->blocking.y_stride > 0;
    if (is_transposed) ELK_TRY(expect_channel_scales(step, request->kind));
    if (has_zero_points(weights) || !has_channel_scales(step, request->kind)) return ELK_OK;
    if (step->op->code == ELK_OP_DEPTHWISE_CONV_2D ||
        (layer->groups > 1 && layer->groups == layer->input_channels)) {
        layer->arithmetic = ELK_ROUNDED_BY_IMAGE;
        return ELK_OK;
    }

    /* The choice of LiteRT's default kernels. XNNPACK takes no convolution with packed weights. */
    const bool is_packed = step->op->code == ELK_OP_CONV_2D && weights->narrow_bits;
    const bool is_product = !is_transposed && layer->groups == 1 && layer->y.taps == 1 &&
                            layer->x.taps == 1 && layer->y.stride == 1 && layer->x.stride == 1;
    layer->arithmetic = is_product && !is_packed ? ELK_HYBRID_BY_PIXEL : ELK_HYBRID_BY_IMAGE;
    layer->borrows_weights =
        step->op->code == ELK_OP_FULLY_CONNECTED && weights->count > MOST_COPIED_BYTES;
    return ELK_OK;
}

/* The reference's per-channel kernels ignore the weights' zero point, and multiply the scales in
 * double. Its others do so in float. */
static bool is_per_channel(const elk_step *step, const elk_linear_kind *kind)
{
    return step->inputs[ELK_LINEAR_WEIGHTS]->scale_count > 1 ||
           (kind->is_convolution && step->inputs[kind->input]->dtype != ELK_UINT8);
}

/* The reference's sums have the type of the biases, which an option gives if there are none. */
static elk_sum_rule sum_rule(const elk_step *step, const elk_linear_kind *kind)
{
    if (step->outputs[0]->dtype == ELK_INT32) return ELK_KEEP_SUMS;
    if (step->inputs[kind->input]->dtype != ELK_INT16) return ELK_RESCALE_32;
    if (step->inputs[ELK_LINEAR_WEIGHTS]->dtype == ELK_INT16) return ELK_RESCALE_64;
    const elk_tensor *biases = elk_linear_biases(step, kind);
    const bool is_short =
        biases ? biases->dtype == ELK_INT32
               : kind->bias_type_field &&
                     elk_table_int8(step->options, kind->bias_type_field, 0) == ELK_INT32;
    return is_short ? ELK_RESCALE_32 : ELK_RESCALE_64;
}

elk_status elk_linear_choose_arithmetic(const elk_step *step, elk_linear_request *request)
{
    const elk_linear_kind *kind = request->kind;
    const elk_tensor *input = step->inputs[kind->input], *output = step->outputs[0];
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    elk_convolution_layer *layer = &request->layer;
    ELK_TRY(describe_output(step, kind, &layer->stage));
    if (is_real(input)) return choose_real_arithmetic(step, request);

    layer->dtype = input->dtype;
    if (!elk_is_8_bit(output->dtype)) {
        layer->arithmetic = ELK_WIDE;
        layer->weight_dtype = weights->dtype;
        layer->rule = sum_rule(step, kind);
    }
    /* For int32 results, the reference multiplies the stored values. */
    if (output->dtype == ELK_INT32) return ELK_OK;
    ELK_TRY(expect_channel_scales(step, kind));
    layer->input_zero_point = input->zero_point;
    layer->weight_zero_point = is_per_channel(step, kind) ? 0 : weights->zero_points[0];
    if (request->is_shuffled) {
        /* The format implies these, whatever the file says. */
        layer->input_zero_point = layer->weight_zero_point = ELK_SIGN_FLIP;
        layer->stage.zero_point = 0;
    }
    return ELK_OK;
}

size_t elk_linear_factor_bytes(const elk_linear_request *request)
{
    const elk_convolution_layer *layer = &request->layer;
    if (elk_is_hybrid(layer)) return layer->output_channels * sizeof(float);
    const bool is_rescaled = layer->dtype != ELK_FLOAT32 && layer->rule != ELK_KEEP_SUMS;
    return is_rescaled ? layer->output_channels * sizeof(elk_multiplier) : 0;
}

void elk_linear_set_factors(const elk_step *step, const elk_linear_request *request, void *memory,
                            elk_filter *filter)
{
    const elk_tensor *input = step->inputs[request->kind->input], *output = step->outputs[0];
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    const size_t bytes = elk_linear_factor_bytes(request);
    if (bytes == 0) return;
    if (elk_is_hybrid(&request->layer)) {
        filter->scales = memcpy(memory, weights->scales, weights->scale_count * sizeof(float));
    } else {
        elk_multiplier *multipliers = memory;
        const bool per_channel = is_per_channel(step, request->kind);
        for (size_t i = 0; i < weights->scale_count; i++) {
            const float scale = weights->scales[i];
            const double product =
                per_channel ? (double)input->scale * scale : input->scale * scale;
            multipliers[i] = elk_multiplier_from_real(product / output->scale);
        }
        filter->multipliers = multipliers;
    }
    elk_repeat_bytes(memory, bytes / request->layer.output_channels * weights->scale_count, bytes);
}
