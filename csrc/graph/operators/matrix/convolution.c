/* CONV_2D, DEPTHWISE_CONV_2D and TRANSPOSE_CONV. */
#include <string.h>

#include "graph/operators/matrix/linear.h"

enum { BATCH, HEIGHT, WIDTH, CHANNELS, IMAGE_RANK };

/* The fields that begin all three options tables, and those that follow in each. */
enum { FIELD_PADDING, FIELD_STRIDE_W, FIELD_STRIDE_H };
enum { CONV_ACTIVATION = 3, CONV_DILATION_W, CONV_DILATION_H };
enum { DEPTHWISE_ACTIVATION = 4, DEPTHWISE_DILATION_W, DEPTHWISE_DILATION_H };
enum { TRANSPOSE_ACTIVATION = 3 };

/* Slides the weights along one dimension of an image that has zeros `before` and `after` it. */
static elk_status slide(const elk_step *step, int dimension, int32_t input, int32_t dilation,
                        int32_t before, int32_t after, elk_axis *out_axis)
{
    const int padding = elk_table_int8(step->options, FIELD_PADDING, ELK_PADDING_SAME);
    const int32_t stride =
        elk_table_int32(step->options, dimension == HEIGHT ? FIELD_STRIDE_H : FIELD_STRIDE_W, 0);
    ELK_REQUIRE(padding == ELK_PADDING_SAME || padding == ELK_PADDING_VALID,
                "padding %d is unknown", padding);
    ELK_REQUIRE(stride > 0 && dilation > 0,
                "the stride is %d and the dilation %d; both must be positive", stride, dilation);
    const int32_t taps = step->inputs[ELK_LINEAR_WEIGHTS]->shape.dims[dimension];
    const int64_t extent = (int64_t)(taps - 1) * dilation + 1,
                  size = (int64_t)input + before + after;
    ELK_REQUIRE(extent <= (padding == ELK_PADDING_SAME ? INT32_MAX : size),
                "the filter spans %lld pixels of an image of %lld", (long long)extent,
                (long long)size);
    const int64_t output = (size - (padding == ELK_PADDING_SAME ? 1 : extent)) / stride + 1;
    const int64_t missing = (output - 1) * stride + extent - size;
    *out_axis = (elk_axis){
        .input = (size_t)input,
        .output = (size_t)output,
        .taps = (size_t)taps,
        .stride = (size_t)stride,
        .dilation = (size_t)dilation,
        .padding = (size_t)(before + (missing > 0 ? missing / 2 : 0)),
    };
    return ELK_OK;
}

static elk_status expect_images(const elk_tensor *input, const elk_tensor *weights)
{
    ELK_TRY(elk_expect_rank(input, IMAGE_RANK, IMAGE_RANK));
    return elk_expect_rank(weights, IMAGE_RANK, IMAGE_RANK);
}

/* Completes a request that has its groups, activation, channel axis and the weights' strides. */
static elk_status finish_convolution(elk_step *step, int32_t dilation_h, int32_t dilation_w,
                                     elk_linear_request *request)
{
    const int32_t *in = step->inputs[0]->shape.dims;
    const int32_t channels = step->inputs[ELK_LINEAR_WEIGHTS]->shape.dims[request->channel_axis];
    const elk_image_padding *zeros = &step->padding;
    elk_convolution_layer *layer = &request->layer;
    ELK_TRY(slide(step, HEIGHT, in[HEIGHT], dilation_h, zeros->top, zeros->bottom, &layer->y));
    ELK_TRY(slide(step, WIDTH, in[WIDTH], dilation_w, zeros->left, zeros->right, &layer->x));
    layer->batches = (size_t)in[BATCH];
    layer->input_channels = (size_t)in[CHANNELS];
    layer->output_channels = (size_t)channels;
    request->biases = 2;
    request->is_convolution = true;
    const elk_shape shape = {IMAGE_RANK,
                             {in[BATCH], elk_dimension((int64_t)layer->y.output),
                              elk_dimension((int64_t)layer->x.output), channels}};
    ELK_TRY(elk_step_output(step, 0, step->inputs[0]->dtype, &shape));
    return elk_linear_finish(step, request);
}

static elk_status reshape_conv(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    ELK_TRY(expect_images(input, weights));
    const int32_t channels = input->shape.dims[CHANNELS], inputs = weights->shape.dims[CHANNELS];
    ELK_REQUIRE(channels % inputs == 0 && weights->shape.dims[0] % (channels / inputs) == 0,
                "weights of shape %s do not fit %d input channels",
                elk_shape_text(&weights->shape).text, channels);
    elk_linear_request request = {
        .layer.groups = (size_t)(channels / inputs),
        .filter = {.output_stride = elk_shape_product(&weights->shape, HEIGHT, IMAGE_RANK),
                   .tap_stride = (size_t)inputs,
                   .input_stride = 1},
        .activation = elk_table_int8(step->options, CONV_ACTIVATION, 0),
    };
    return finish_convolution(step, elk_table_int32(step->options, CONV_DILATION_H, 1),
                              elk_table_int32(step->options, CONV_DILATION_W, 1), &request);
}

/* The depth multiplier comes from the shapes: old files have a wrong one in their options. */
static elk_status reshape_depthwise(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    ELK_TRY(expect_images(input, weights));
    const int32_t channels = input->shape.dims[CHANNELS], outputs = weights->shape.dims[CHANNELS];
    ELK_REQUIRE(weights->shape.dims[0] == 1 && outputs % channels == 0,
                "weights of shape %s do not fit %d input channels",
                elk_shape_text(&weights->shape).text, channels);
    elk_linear_request request = {
        .layer.groups = (size_t)channels,
        .filter = {.output_stride = 1, .tap_stride = (size_t)outputs},
        .channel_axis = CHANNELS,
        .activation = elk_table_int8(step->options, DEPTHWISE_ACTIVATION, 0),
    };
    return finish_convolution(step, elk_table_int32(step->options, DEPTHWISE_DILATION_H, 1),
                              elk_table_int32(step->options, DEPTHWISE_DILATION_W, 1), &request);
}

/* A transposed convolution is an ordinary one whose every pixel is a block of outputs, a stride
 * high and a stride wide. The blocks go to the shared scratch, and are then spread out. */
typedef struct transposed {
    elk_linear blocks;
    elk_axis y, x; /* of the convolution that this undoes: their `input` is this output */
    size_t batches, pixel_bytes;
} transposed;

enum { TRANSPOSE_SHAPE, TRANSPOSE_INPUT = 2, TRANSPOSE_BIASES };

static elk_status run_transposed(const elk_run *run)
{
    const transposed *t = run->parameters;
    elk_linear_run(run, &t->blocks, t->blocks.layer.packed, run->inputs[TRANSPOSE_INPUT],
                   run->shared_scratch);

    const size_t block_line = t->x.stride * t->pixel_bytes, block_bytes = t->y.stride * block_line;
    const size_t across = elk_divide_up(t->x.input + t->x.padding, t->x.stride);
    const size_t down = elk_divide_up(t->y.input + t->y.padding, t->y.stride);
    uint8_t *output = run->outputs[0];
    for (size_t line = 0; line < t->batches * t->y.input; line++) {
        const size_t y = line % t->y.input + t->y.padding;
        const uint8_t *blocks = (const uint8_t *)run->shared_scratch +
                                y % t->y.stride * block_line +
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

static elk_axis block_axis(const elk_axis *undone, int32_t input)
{
    const size_t taps = elk_divide_up(undone->taps, undone->stride);
    return (elk_axis){
        .input = (size_t)input,
        .output = elk_divide_up(undone->input + undone->padding, undone->stride),
        .taps = taps,
        .stride = 1,
        .dilation = 1,
        .padding = taps - 1,
    };
}

/* Tap k of the file adds to place k % stride of a block, from the input k / stride blocks back. */
static void rearrange_weights(const elk_tensor *weights, const transposed *t,
                              const elk_convolution_layer *layer, uint8_t *rearranged)
{
    const size_t channels = (size_t)weights->shape.dims[0];
    const size_t tap_bytes = layer->input_channels * elk_dtype_size(weights->dtype);
    const uint8_t *tap = weights->data;
    for (size_t channel = 0; channel < channels; channel++) {
        for (size_t y = 0; y < t->y.taps; y++) {
            for (size_t x = 0; x < t->x.taps; x++, tap += tap_bytes) {
                const size_t place = y % t->y.stride * t->x.stride + x % t->x.stride;
                const size_t line =
                    (place * channels + channel + 1) * layer->y.taps - 1 - y / t->y.stride;
                memcpy(rearranged + ((line + 1) * layer->x.taps - 1 - x / t->x.stride) * tap_bytes,
                       tap, tap_bytes);
            }
        }
    }
}

static elk_status prepare_blocks(elk_step *step, transposed *t)
{
    const elk_tensor *input = step->inputs[TRANSPOSE_INPUT],
                     *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    elk_linear_request request = {
        .layer = {.batches = t->batches,
                  .y = block_axis(&t->y, input->shape.dims[HEIGHT]),
                  .x = block_axis(&t->x, input->shape.dims[WIDTH]),
                  .input_channels = (size_t)input->shape.dims[CHANNELS],
                  .groups = 1},
        .input = TRANSPOSE_INPUT,
        .biases = TRANSPOSE_BIASES,
        .activation = elk_table_int8(step->options, TRANSPOSE_ACTIVATION, 0),
        .is_convolution = true,
    };
    elk_convolution_layer *layer = &request.layer;
    const size_t depth = layer->y.taps * layer->x.taps * layer->input_channels;
    const double block_bytes = (double)t->y.stride * (double)t->x.stride * (double)t->pixel_bytes;
    const double blocks =
        (double)layer->batches * (double)layer->y.output * (double)layer->x.output;
    ELK_SUPPORT(block_bytes * fmax(blocks, (double)depth) <= (double)ELK_MAX_CONVOLUTION_BYTES,
                "with strides of %zu and %zu it would take more than the limit of %zu bytes",
                t->y.stride, t->x.stride, ELK_MAX_CONVOLUTION_BYTES);
    layer->output_channels = t->y.stride * t->x.stride * (size_t)weights->shape.dims[0];
    request.filter = (elk_filter){
        .output_stride = depth, .tap_stride = layer->input_channels, .input_stride = 1};

    const size_t bytes = layer->output_channels * depth * elk_dtype_size(weights->dtype);
    uint8_t *rearranged = malloc(bytes);
    if (!rearranged) return elk_out_of_memory();
    memset(rearranged, weights->dtype == ELK_UINT8 ? weights->zero_point : 0, bytes);
    rearrange_weights(weights, t, layer, rearranged);
    request.rearranged_weights = rearranged;
    const elk_status status = elk_linear_prepare(step, &request, &t->blocks);
    free(rearranged);
    step->shared_scratch_bytes = (size_t)(blocks * block_bytes);
    return status;
}

static elk_status reshape_transposed(elk_step *step)
{
    const elk_tensor *input = step->inputs[TRANSPOSE_INPUT],
                     *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    ELK_TRY(expect_images(input, weights));
    ELK_TRY(elk_expect_constant(weights));
    elk_shape shape = {.rank = IMAGE_RANK};
    ELK_TRY(elk_constant_integers(step->inputs[TRANSPOSE_SHAPE], IMAGE_RANK, shape.dims));
    ELK_REQUIRE(shape.dims[BATCH] == input->shape.dims[BATCH] && shape.dims[HEIGHT] > 0 &&
                    shape.dims[WIDTH] > 0 && shape.dims[CHANNELS] == weights->shape.dims[0] &&
                    input->shape.dims[CHANNELS] == weights->shape.dims[CHANNELS],
                "weights of shape %s cannot turn %s into %s", elk_shape_text(&weights->shape).text,
                elk_shape_text(&input->shape).text, elk_shape_text(&shape).text);
    ELK_TRY(elk_step_output(step, 0, input->dtype, &shape));

    transposed t = {.batches = (size_t)shape.dims[BATCH],
                    .pixel_bytes = (size_t)shape.dims[CHANNELS] * elk_dtype_size(input->dtype)};
    ELK_TRY(slide(step, HEIGHT, shape.dims[HEIGHT], 1, 0, 0, &t.y));
    ELK_TRY(slide(step, WIDTH, shape.dims[WIDTH], 1, 0, 0, &t.x));
    ELK_TRY(prepare_blocks(step, &t));
    return elk_step_finish(step, run_transposed, &t, sizeof t);
}

const elk_operator_definition elk_conv_2d = {
    .code = ELK_OP_CONV_2D,
    .reshape = reshape_conv,
    .min_inputs = 2,
    .max_inputs = 3,
    .types = ELK_TYPES_LINEAR,
    .note = "grouped too",
    .absorbs_padding = true,
};

const elk_operator_definition elk_depthwise_conv_2d = {
    .code = ELK_OP_DEPTHWISE_CONV_2D,
    .reshape = reshape_depthwise,
    .min_inputs = 2,
    .max_inputs = 3,
    .types = ELK_TYPES_LINEAR,
    .absorbs_padding = true,
};

const elk_operator_definition elk_transpose_conv = {
    .code = ELK_OP_TRANSPOSE_CONV,
    .reshape = reshape_transposed,
    .shape_operands = ELK_INPUT(TRANSPOSE_SHAPE),
    .min_inputs = 3,
    .max_inputs = 4,
    .types = ELK_TYPES_LINEAR,
    .typed_input = TRANSPOSE_INPUT,
    .note = "constant output shape, weights and biases",
};
