/* CONV_2D and DEPTHWISE_CONV_2D. */
#include "graph/operators/matrix/linear.h"
#include "graph/operators/matrix/matrix.h"
#include "graph/operators/matrix/window.h"

/* Fields of the options. */
enum { CONV_ACTIVATION = 3, CONV_DILATIONS, CONV_BIAS_TYPE = 6 };
enum { DEPTHWISE_MULTIPLIER = 3, DEPTHWISE_ACTIVATION, DEPTHWISE_DILATIONS };

static const elk_linear_kind conv_kind = {.biases = 2,
                                          .activation_field = CONV_ACTIVATION,
                                          .is_convolution = true,
                                          .bias_type_field = CONV_BIAS_TYPE};
static const elk_linear_kind depthwise_kind = {.biases = 2,
                                               .channel_axis = ELK_NHWC_CHANNELS,
                                               .activation_field = DEPTHWISE_ACTIVATION,
                                               .is_convolution = true};

static bool is_depthwise(const elk_step *step)
{
    return step->op->code == ELK_OP_DEPTHWISE_CONV_2D;
}

static elk_filter_window window_of(const elk_step *step)
{
    return elk_filter_window_of(step, is_depthwise(step) ? DEPTHWISE_DILATIONS : CONV_DILATIONS);
}

static bool fits_weights(const elk_step *step, int32_t channels)
{
    const int32_t *dims = step->inputs[ELK_LINEAR_WEIGHTS]->shape.dims;
    if (channels <= 0) return false;
    if (is_depthwise(step)) return dims[0] == 1 && dims[ELK_NHWC_CHANNELS] % channels == 0;
    return channels % dims[ELK_NHWC_CHANNELS] == 0 &&
           dims[0] % (channels / dims[ELK_NHWC_CHANNELS]) == 0;
}

/* All but the image's size. The groups and the depth multiplier follow from the input's `channels`:
 * old files have a wrong multiplier in their options. */
static elk_status describe_convolution(const elk_step *step, int32_t channels,
                                       elk_linear_request *out)
{
    const elk_shape *weights = &step->inputs[ELK_LINEAR_WEIGHTS]->shape;
    ELK_REQUIRE(fits_weights(step, channels), "weights of shape %s do not fit %d input channels",
                elk_shape_text(weights).text, channels);
    const elk_filter_window window = window_of(step);
    const size_t last = (size_t)weights->dims[ELK_NHWC_CHANNELS];
    *out = (elk_linear_request){
        .kind = is_depthwise(step) ? &depthwise_kind : &conv_kind,
        .layer = {.y = elk_filter_axis(step, &window, ELK_NHWC_HEIGHT),
                  .x = elk_filter_axis(step, &window, ELK_NHWC_WIDTH),
                  .input_channels = (size_t)channels,
                  .output_channels = is_depthwise(step) ? last : (size_t)weights->dims[0],
                  .groups = (size_t)channels / (is_depthwise(step) ? 1 : last)},
        .filter = {.output_stride = is_depthwise(step) ? 1
                                                       : elk_shape_product(weights, ELK_NHWC_HEIGHT,
                                                                           ELK_NHWC_RANK),
                   .tap_stride = last,
                   .input_stride = 1},
        .matrix_count = 1,
    };
    return ELK_OK;
}

/* The input's channels if there are no groups and the depth multiplier is right. */
static int32_t expected_channels(const elk_step *step)
{
    const int32_t last = step->inputs[ELK_LINEAR_WEIGHTS]->shape.dims[ELK_NHWC_CHANNELS];
    const int32_t multiplier =
        is_depthwise(step) ? elk_table_int32(step->options, DEPTHWISE_MULTIPLIER, 1) : 1;
    return multiplier > 0 && last % multiplier == 0 ? last / multiplier : last;
}

/* The output's width according to the file, or 0 if that may be a placeholder. */
static size_t stated_width(const elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *output = step->outputs[0];
    if (input->shape.rank != ELK_NHWC_RANK || output->shape.rank != ELK_NHWC_RANK) return 0;
    if ((input->open_axes | output->open_axes) >> ELK_NHWC_WIDTH & 1) return 0;
    if (elk_shape_product(&input->shape, ELK_NHWC_HEIGHT, ELK_NHWC_CHANNELS) == 1) return 0;
    return (size_t)output->shape.dims[ELK_NHWC_WIDTH];
}

static elk_status create_convolution(elk_step *step)
{
    bool can_pack;
    const elk_filter_window window = window_of(step);
    ELK_TRY(elk_expect_filter_window(&window));
    ELK_TRY(elk_filter_check(step, is_depthwise(step) ? &depthwise_kind : &conv_kind, &can_pack));
    if (!can_pack) return ELK_OK;
    ELK_TRY(elk_expect_filter(step->inputs[ELK_LINEAR_WEIGHTS]));

    const elk_tensor *input = step->inputs[0];
    const bool is_stated =
        input->shape.rank == ELK_NHWC_RANK && !(input->open_axes >> ELK_NHWC_CHANNELS & 1);
    const int32_t stated = is_stated ? input->shape.dims[ELK_NHWC_CHANNELS] : 0;
    const int32_t expected = expected_channels(step);
    const bool is_known = stated == expected || (stated > 1 && fits_weights(step, stated));
    elk_linear_request request;
    ELK_TRY(describe_convolution(step, is_known ? stated : expected, &request));
    request.width_hint = stated_width(step);
    ELK_TRY(elk_filter_create(step, &request));
    /* `reshape` may have to pack the weights for another number of channels: after a guess, or if
     * the caller forces a shape. Those in the file cost nothing to keep. */
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    if (!is_known || (weights->constant_id < ELK_FILE_CONSTANT_IDS && !weights->narrow_bits))
        step->packed_inputs = 0;
    return ELK_OK;
}

static elk_status reshape_convolution(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_expect_rank(input, ELK_NHWC_RANK, ELK_NHWC_RANK));
    ELK_TRY(elk_expect_filter(step->inputs[ELK_LINEAR_WEIGHTS]));
    const int32_t *in = input->shape.dims;
    elk_linear_request request;
    ELK_TRY(describe_convolution(step, in[ELK_NHWC_CHANNELS], &request));
    elk_convolution_layer *layer = &request.layer;
    const elk_filter_window window = window_of(step);
    const elk_image_padding *zeros = &step->padding;
    ELK_TRY(elk_filter_slide(&window, in[ELK_NHWC_HEIGHT], zeros->top, zeros->bottom, &layer->y));
    ELK_TRY(elk_filter_slide(&window, in[ELK_NHWC_WIDTH], zeros->left, zeros->right, &layer->x));
    layer->batches = (size_t)in[ELK_NHWC_BATCH];
    request.width_hint = layer->x.output;
    const elk_shape shape = {ELK_NHWC_RANK,
                             {in[ELK_NHWC_BATCH], elk_dimension((int64_t)layer->y.output),
                              elk_dimension((int64_t)layer->x.output),
                              (int32_t)layer->output_channels}};
    ELK_TRY(elk_step_output(step, 0, input->dtype, &shape));
    return elk_linear_finish(step, &request);
}

const elk_operator_definition elk_conv_2d = {
    .code = ELK_OP_CONV_2D,
    .create = create_convolution,
    .reshape = reshape_convolution,
    .min_inputs = 2,
    .max_inputs = 3,
    .types = ELK_TYPES_LINEAR,
    .note = "grouped too",
    .absorbs_padding = true,
    .accepts_empty = true,
};

const elk_operator_definition elk_depthwise_conv_2d = {
    .code = ELK_OP_DEPTHWISE_CONV_2D,
    .create = create_convolution,
    .reshape = reshape_convolution,
    .min_inputs = 2,
    .max_inputs = 3,
    .types = ELK_TYPES_LINEAR,
    .absorbs_padding = true,
    .accepts_empty = true,
};
