/* CONV_2D, DEPTHWISE_CONV_2D and TRANSPOSE_CONV. */
#include <string.h>

#include "graph/operators/matrix/linear.h"
#include "graph/operators/matrix/matrix.h"
#include "graph/operators/moves.h"

enum { BATCH, HEIGHT, WIDTH, CHANNELS, IMAGE_RANK };

/* The fields that begin all three options tables, and those that follow in each. */
enum { FIELD_PADDING, FIELD_STRIDE_W, FIELD_STRIDE_H };
enum { CONV_ACTIVATION = 3, CONV_DILATION_W, CONV_DILATION_H };
enum { DEPTHWISE_MULTIPLIER = 3, DEPTHWISE_ACTIVATION, DEPTHWISE_DILATION_W, DEPTHWISE_DILATION_H };
enum { TRANSPOSE_ACTIVATION = 3 };

static elk_status expect_options(const elk_step *step, int32_t dilation_h, int32_t dilation_w)
{
    const int padding = elk_table_int8(step->options, FIELD_PADDING, ELK_PADDING_SAME);
    ELK_REQUIRE(padding == ELK_PADDING_SAME || padding == ELK_PADDING_VALID,
                "padding %d is unknown", padding);
    for (int field = FIELD_STRIDE_H; field >= FIELD_STRIDE_W; field--) {
        const int32_t stride = elk_table_int32(step->options, field, 0);
        const int32_t dilation = field == FIELD_STRIDE_H ? dilation_h : dilation_w;
        ELK_REQUIRE(stride > 0 && dilation > 0,
                    "the stride is %d and the dilation %d; both must be positive", stride,
                    dilation);
    }
    return ELK_OK;
}

/* The part of an axis that does not depend on the image. */
static elk_axis window_axis(const elk_step *step, int dimension, int32_t dilation)
{
    const int field = dimension == HEIGHT ? FIELD_STRIDE_H : FIELD_STRIDE_W;
    return (elk_axis){.taps = (size_t)step->inputs[ELK_LINEAR_WEIGHTS]->shape.dims[dimension],
                      .stride = (size_t)elk_table_int32(step->options, field, 0),
                      .dilation = (size_t)dilation};
}

/* Completes `axis`, for an image that has zeros `before` and `after` it. */
static elk_status slide(const elk_step *step, int32_t input, int32_t before, int32_t after,
                        elk_axis *axis)
{
    const bool is_same =
        elk_table_int8(step->options, FIELD_PADDING, ELK_PADDING_SAME) == ELK_PADDING_SAME;
    const int64_t stride = (int64_t)axis->stride, extent = (int64_t)elk_axis_span(axis, 1);
    const int64_t size = (int64_t)input + before + after;
    ELK_REQUIRE(extent <= (is_same ? INT32_MAX : size),
                "the filter spans %lld pixels of an image of %lld", (long long)extent,
                (long long)size);
    const int64_t output = (size - (is_same ? 1 : extent) + stride) / stride;
    const int64_t missing = (output - 1) * stride + extent - size;
    axis->input = (size_t)input;
    axis->output = (size_t)output;
    axis->padding = (size_t)(before + (missing > 0 ? missing / 2 : 0));
    return ELK_OK;
}

static elk_status expect_filter(const elk_tensor *weights)
{
    ELK_TRY(elk_expect_rank(weights, IMAGE_RANK, IMAGE_RANK));
    ELK_REQUIRE(weights->count > 0, "its weights have the shape %s, with no elements",
                elk_shape_text(&weights->shape).text);
    return ELK_OK;
}

static const elk_linear_kind conv_kind = {
    .biases = 2, .activation_field = CONV_ACTIVATION, .is_convolution = true};
static const elk_linear_kind depthwise_kind = {.biases = 2,
                                               .channel_axis = CHANNELS,
                                               .activation_field = DEPTHWISE_ACTIVATION,
                                               .is_convolution = true};

static bool is_depthwise(const elk_step *step)
{
    return step->op->code == ELK_OP_DEPTHWISE_CONV_2D;
}

static int32_t dilation_of(const elk_step *step, int dimension)
{
    const int field = is_depthwise(step) ? DEPTHWISE_DILATION_W : CONV_DILATION_W;
    return elk_table_int32(step->options, field + (dimension == HEIGHT), 1);
}

static bool fits_weights(const elk_step *step, int32_t channels)
{
    const int32_t *dims = step->inputs[ELK_LINEAR_WEIGHTS]->shape.dims;
    if (channels <= 0) return false;
    if (is_depthwise(step)) return dims[0] == 1 && dims[CHANNELS] % channels == 0;
    return channels % dims[CHANNELS] == 0 && dims[0] % (channels / dims[CHANNELS]) == 0;
}

/* All but the image's size. The groups and the depth multiplier follow from the input's `channels`:
 * old files have a wrong multiplier in their options. */
static elk_status describe_convolution(const elk_step *step, int32_t channels,
                                       elk_linear_request *out)
{
    const elk_shape *weights = &step->inputs[ELK_LINEAR_WEIGHTS]->shape;
    ELK_REQUIRE(fits_weights(step, channels), "weights of shape %s do not fit %d input channels",
                elk_shape_text(weights).text, channels);
    const size_t last = (size_t)weights->dims[CHANNELS];
    *out = (elk_linear_request){
        .kind = is_depthwise(step) ? &depthwise_kind : &conv_kind,
        .layer = {.y = window_axis(step, HEIGHT, dilation_of(step, HEIGHT)),
                  .x = window_axis(step, WIDTH, dilation_of(step, WIDTH)),
                  .input_channels = (size_t)channels,
                  .output_channels = is_depthwise(step) ? last : (size_t)weights->dims[0],
                  .groups = (size_t)channels / (is_depthwise(step) ? 1 : last)},
        .filter = {.output_stride =
                       is_depthwise(step) ? 1 : elk_shape_product(weights, HEIGHT, IMAGE_RANK),
                   .tap_stride = last,
                   .input_stride = 1},
        .matrix_count = 1,
    };
    return ELK_OK;
}

/* The input's channels if there are no groups and the depth multiplier is right. */
static int32_t expected_channels(const elk_step *step)
{
    const int32_t last = step->inputs[ELK_LINEAR_WEIGHTS]->shape.dims[CHANNELS];
    const int32_t multiplier =
        is_depthwise(step) ? elk_table_int32(step->options, DEPTHWISE_MULTIPLIER, 1) : 1;
    return multiplier > 0 && last % multiplier == 0 ? last / multiplier : last;
}

/* The output's width according to the file, or 0 if that may be a placeholder. */
static size_t stated_width(const elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *output = step->outputs[0];
    if (input->shape.rank != IMAGE_RANK || output->shape.rank != IMAGE_RANK) return 0;
    if ((input->open_axes | output->open_axes) >> WIDTH & 1) return 0;
    if (elk_shape_product(&input->shape, HEIGHT, CHANNELS) == 1) return 0;
    return (size_t)output->shape.dims[WIDTH];
}

static elk_status create_convolution(elk_step *step)
{
    bool can_pack;
    ELK_TRY(expect_options(step, dilation_of(step, HEIGHT), dilation_of(step, WIDTH)));
    ELK_TRY(elk_filter_check(step, is_depthwise(step) ? &depthwise_kind : &conv_kind, &can_pack));
    if (!can_pack) return ELK_OK;
    ELK_TRY(expect_filter(step->inputs[ELK_LINEAR_WEIGHTS]));

    const elk_tensor *input = step->inputs[0];
    const bool is_stated = input->shape.rank == IMAGE_RANK && !(input->open_axes >> CHANNELS & 1);
    const int32_t stated = is_stated ? input->shape.dims[CHANNELS] : 0;
    const int32_t expected = expected_channels(step);
    const bool is_known = stated == expected || (stated > 1 && fits_weights(step, stated));
    elk_linear_request request;
    ELK_TRY(describe_convolution(step, is_known ? stated : expected, &request));
    request.width_hint = stated_width(step);
    ELK_TRY(elk_filter_create(step, &request));
    /* After a guess, `reshape` may have to pack the weights for another number of channels. */
    if (!is_known) step->packed_inputs = 0;
    return ELK_OK;
}

static elk_status reshape_convolution(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_expect_rank(input, IMAGE_RANK, IMAGE_RANK));
    ELK_TRY(expect_filter(step->inputs[ELK_LINEAR_WEIGHTS]));
    const int32_t *in = input->shape.dims;
    elk_linear_request request;
    ELK_TRY(describe_convolution(step, in[CHANNELS], &request));
    elk_convolution_layer *layer = &request.layer;
    const elk_image_padding *zeros = &step->padding;
    ELK_TRY(slide(step, in[HEIGHT], zeros->top, zeros->bottom, &layer->y));
    ELK_TRY(slide(step, in[WIDTH], zeros->left, zeros->right, &layer->x));
    layer->batches = (size_t)in[BATCH];
    request.width_hint = layer->x.output;
    const elk_shape shape = {IMAGE_RANK,
                             {in[BATCH], elk_dimension((int64_t)layer->y.output),
                              elk_dimension((int64_t)layer->x.output),
                              (int32_t)layer->output_channels}};
    ELK_TRY(elk_step_output(step, 0, input->dtype, &shape));
    return elk_linear_finish(step, &request);
}

/* A transposed convolution is an ordinary one whose every pixel is a block of outputs, a stride
 * high and a stride wide. The blocks go to the shared scratch, and are then copied into place. */
typedef struct transposed {
    elk_linear blocks;
    elk_axis y, x; /* of the convolution that this undoes: their `input` is this output */
    size_t batches, pixel_bytes;
    size_t blocks_offset; /* in the shared scratch */
} transposed;

enum { TRANSPOSE_SHAPE, TRANSPOSE_INPUT = 2, TRANSPOSE_BIASES };

static elk_status run_transposed(const elk_run *run)
{
    const transposed *t = run->parameters;
    uint8_t *all_blocks = (uint8_t *)run->shared_scratch + t->blocks_offset;
    elk_linear_run(run, &t->blocks, elk_filter_for_run(run, t->blocks.filter, 0),
                   run->inputs[TRANSPOSE_INPUT], all_blocks);

    const size_t block_line = t->x.stride * t->pixel_bytes, block_bytes = t->y.stride * block_line;
    const size_t across = elk_divide_up(t->x.input + t->x.padding, t->x.stride);
    const size_t down = elk_divide_up(t->y.input + t->y.padding, t->y.stride);
    uint8_t *output = run->outputs[0];
    for (size_t line = 0; line < t->batches * t->y.input; line++) {
        const size_t y = line % t->y.input + t->y.padding;
        const uint8_t *blocks = all_blocks + y % t->y.stride * block_line +
                                (line / t->y.input * down + y / t->y.stride) * across * block_bytes;
        const size_t end = t->x.padding + t->x.input;
        for (size_t x = t->x.padding; x < end;) {
            const size_t within = x % t->x.stride,
                         count = elk_min_size(t->x.stride - within, end - x);
            memcpy(output, blocks + x / t->x.stride * block_bytes + within * t->pixel_bytes,
                   count * t->pixel_bytes);
            output += count * t->pixel_bytes;
            x += count;
        }
    }
    return ELK_OK;
}

static const elk_linear_kind transposed_kind = {.input = TRANSPOSE_INPUT,
                                                .biases = TRANSPOSE_BIASES,
                                                .activation_field = TRANSPOSE_ACTIVATION,
                                                .is_convolution = true};

static elk_axis block_axis(const elk_axis *undone)
{
    const size_t taps = elk_divide_up(undone->taps, undone->stride);
    return (elk_axis){.taps = taps, .stride = 1, .dilation = 1, .padding = taps - 1};
}

static elk_status expect_blocks_fit(const elk_step *step, const elk_blocking *blocking,
                                    double count)
{
    const double block_bytes = (double)blocking->y_stride * (double)blocking->x_stride *
                               step->inputs[ELK_LINEAR_WEIGHTS]->shape.dims[0] *
                               (double)elk_dtype_size(step->outputs[0]->dtype);
    ELK_SUPPORT(block_bytes * count <= (double)ELK_MAX_CONVOLUTION_BYTES,
                "with strides of %zu and %zu it would take more than the limit of %zu bytes",
                blocking->y_stride, blocking->x_stride, ELK_MAX_CONVOLUTION_BYTES);
    return ELK_OK;
}

/* All but the image's size. */
static elk_status describe_blocks(const elk_step *step, elk_linear_request *out)
{
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    ELK_TRY(expect_filter(weights));
    const elk_axis y = window_axis(step, HEIGHT, 1), x = window_axis(step, WIDTH, 1);
    const size_t inputs = (size_t)weights->shape.dims[CHANNELS];
    *out = (elk_linear_request){
        .kind = &transposed_kind,
        .layer = {.y = block_axis(&y), .x = block_axis(&x), .input_channels = inputs, .groups = 1},
        .blocking = {y.taps, x.taps, y.stride, x.stride},
        .matrix_count = 1,
    };
    const size_t depth = out->layer.y.taps * out->layer.x.taps * inputs;
    ELK_TRY(expect_blocks_fit(step, &out->blocking, (double)depth));
    out->layer.output_channels = y.stride * x.stride * (size_t)weights->shape.dims[0];
    out->filter = (elk_filter){.output_stride = depth, .tap_stride = inputs, .input_stride = 1};
    return ELK_OK;
}

static elk_status create_transposed(elk_step *step)
{
    bool can_pack;
    ELK_TRY(expect_options(step, 1, 1));
    ELK_TRY(elk_filter_check(step, &transposed_kind, &can_pack));
    if (!can_pack) return ELK_OK;
    elk_linear_request request;
    ELK_TRY(describe_blocks(step, &request));
    return elk_filter_create(step, &request);
}

static elk_status shape_transposed_output(elk_step *step)
{
    const elk_tensor *input = step->inputs[TRANSPOSE_INPUT],
                     *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    ELK_TRY(elk_expect_rank(input, IMAGE_RANK, IMAGE_RANK));
    elk_shape shape = {.rank = IMAGE_RANK};
    ELK_TRY(elk_constant_integers(step->inputs[TRANSPOSE_SHAPE], IMAGE_RANK, shape.dims));
    ELK_REQUIRE(shape.dims[BATCH] == input->shape.dims[BATCH] &&
                    (shape.dims[HEIGHT] > 0) == (input->shape.dims[HEIGHT] > 0) &&
                    (shape.dims[WIDTH] > 0) == (input->shape.dims[WIDTH] > 0) &&
                    shape.dims[CHANNELS] == weights->shape.dims[0] &&
                    input->shape.dims[CHANNELS] == weights->shape.dims[CHANNELS],
                "weights of shape %s cannot turn %s into %s", elk_shape_text(&weights->shape).text,
                elk_shape_text(&input->shape).text, elk_shape_text(&shape).text);
    return elk_step_output(step, 0, input->dtype, &shape);
}

/* Completes one axis of the convolution that is undone, and the same axis of the blocks. */
static elk_status fit_blocks(const elk_step *step, int dimension, elk_axis *out_undone,
                             elk_axis *blocks)
{
    *out_undone = window_axis(step, dimension, 1);
    ELK_TRY(slide(step, step->outputs[0]->shape.dims[dimension], 0, 0, out_undone));
    blocks->input = (size_t)step->inputs[TRANSPOSE_INPUT]->shape.dims[dimension];
    blocks->output = elk_divide_up(out_undone->input + out_undone->padding, out_undone->stride);
    return ELK_OK;
}

static elk_status reshape_transposed(elk_step *step)
{
    const elk_tensor *output = step->outputs[0];
    elk_linear_request request;
    ELK_TRY(describe_blocks(step, &request));
    ELK_TRY(shape_transposed_output(step));
    if (output->count == 0) return elk_fill_output(step, 0);

    const size_t element_bytes = elk_dtype_size(output->dtype);
    transposed t = {.batches = (size_t)output->shape.dims[BATCH],
                    .pixel_bytes = (size_t)output->shape.dims[CHANNELS] * element_bytes};
    elk_convolution_layer *layer = &request.layer;
    layer->batches = t.batches;
    ELK_TRY(fit_blocks(step, HEIGHT, &t.y, &layer->y));
    ELK_TRY(fit_blocks(step, WIDTH, &t.x, &layer->x));
    const double blocks = (double)t.batches * (double)layer->y.output * (double)layer->x.output;
    ELK_TRY(expect_blocks_fit(step, &request.blocking, blocks));
    ELK_TRY(elk_linear_reshape(step, &request, &t.blocks));
    t.blocks_offset = elk_round_up(step->shared_scratch_bytes, ELK_ALIGNMENT);
    step->shared_scratch_bytes =
        t.blocks_offset + (size_t)blocks * layer->output_channels * element_bytes;
    return elk_step_finish(step, run_transposed, &t, sizeof t);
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

const elk_operator_definition elk_transpose_conv = {
    .code = ELK_OP_TRANSPOSE_CONV,
    .create = create_transposed,
    .reshape = reshape_transposed,
    .shape_operands = ELK_INPUT(TRANSPOSE_SHAPE),
    .min_inputs = 3,
    .max_inputs = 4,
    .types = ELK_TYPES_LINEAR,
    .typed_input = TRANSPOSE_INPUT,
    .note = "shape operand: the output's shape",
    .accepts_empty = true,
};
