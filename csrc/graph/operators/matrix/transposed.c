/* TRANSPOSE_CONV, and MediaPipe's Convolution2DTransposeBias.
 *
 * A transposed convolution is an ordinary one whose every pixel is a block of outputs, a stride
 * high and a stride wide. The blocks go to the shared scratch, and are then copied into place. */
#include <string.h>

#include "graph/operators/matrix/linear.h"
#include "graph/operators/matrix/matrix.h"
#include "graph/operators/matrix/window.h"
#include "graph/operators/moves.h"

typedef struct transposed {
    elk_linear blocks;
    elk_axis y, x; /* of the convolution that this undoes: their `input` is this output */
    size_t batches, pixel_bytes;
    size_t blocks_offset; /* in the shared scratch */
} transposed;

static elk_status run_transposed(const elk_run *run)
{
    const transposed *t = run->parameters;
    uint8_t *all_blocks = (uint8_t *)run->shared_scratch + t->blocks_offset;
    elk_linear_run(run, &t->blocks, elk_filter_for_run(run, t->blocks.filter, 0),
                   run->inputs[t->blocks.filter->request.kind->input], all_blocks);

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
static elk_status describe_blocks(const elk_step *step, const elk_linear_kind *kind,
                                  const elk_filter_window *window, elk_linear_request *out)
{
    const elk_tensor *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    ELK_TRY(elk_expect_filter(weights));
    const elk_axis y = elk_filter_axis(step, window, ELK_NHWC_HEIGHT),
                   x = elk_filter_axis(step, window, ELK_NHWC_WIDTH);
    const size_t inputs = (size_t)weights->shape.dims[ELK_NHWC_CHANNELS];
    *out = (elk_linear_request){
        .kind = kind,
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

static elk_status create_blocks(elk_step *step, const elk_linear_kind *kind,
                                const elk_filter_window *window)
{
    bool can_pack;
    ELK_TRY(elk_expect_filter_window(window));
    ELK_TRY(elk_filter_check(step, kind, &can_pack));
    if (!can_pack) return ELK_OK;
    elk_linear_request request;
    ELK_TRY(describe_blocks(step, kind, window, &request));
    return elk_filter_create(step, &request);
}

static elk_status set_output(elk_step *step, const elk_tensor *input, const elk_shape *shape)
{
    const int32_t *from = input->shape.dims, *to = shape->dims;
    const elk_shape *weights = &step->inputs[ELK_LINEAR_WEIGHTS]->shape;
    ELK_REQUIRE(to[ELK_NHWC_BATCH] == from[ELK_NHWC_BATCH] &&
                    (to[ELK_NHWC_HEIGHT] > 0) == (from[ELK_NHWC_HEIGHT] > 0) &&
                    (to[ELK_NHWC_WIDTH] > 0) == (from[ELK_NHWC_WIDTH] > 0) &&
                    to[ELK_NHWC_CHANNELS] == weights->dims[0] &&
                    from[ELK_NHWC_CHANNELS] == weights->dims[ELK_NHWC_CHANNELS],
                "weights of shape %s cannot turn %s into %s", elk_shape_text(weights).text,
                elk_shape_text(&input->shape).text, elk_shape_text(shape).text);
    return elk_step_output(step, 0, input->dtype, shape);
}

/* Completes one axis of the convolution that is undone, and the same axis of the blocks. */
static elk_status fit_blocks(const elk_step *step, const elk_filter_window *window, int dimension,
                             elk_axis *out_undone, elk_axis *blocks)
{
    *out_undone = elk_filter_axis(step, window, dimension);
    ELK_TRY(elk_filter_slide(window, step->outputs[0]->shape.dims[dimension], 0, 0, out_undone));
    blocks->output = elk_divide_up(out_undone->input + out_undone->padding, out_undone->stride);
    return ELK_OK;
}

/* The input is an image, and `shape` is the output's. */
static elk_status reshape_blocks(elk_step *step, const elk_linear_kind *kind,
                                 const elk_filter_window *window, const elk_shape *shape)
{
    const elk_tensor *input = step->inputs[kind->input], *output = step->outputs[0];
    elk_linear_request request;
    ELK_TRY(describe_blocks(step, kind, window, &request));
    ELK_TRY(set_output(step, input, shape));
    if (output->count == 0) return elk_fill_output(step, 0);

    const size_t element_bytes = elk_dtype_size(output->dtype);
    transposed t = {.batches = (size_t)output->shape.dims[ELK_NHWC_BATCH],
                    .pixel_bytes = (size_t)output->shape.dims[ELK_NHWC_CHANNELS] * element_bytes};
    elk_convolution_layer *layer = &request.layer;
    layer->batches = t.batches;
    layer->y.input = (size_t)input->shape.dims[ELK_NHWC_HEIGHT];
    layer->x.input = (size_t)input->shape.dims[ELK_NHWC_WIDTH];
    ELK_TRY(fit_blocks(step, window, ELK_NHWC_HEIGHT, &t.y, &layer->y));
    ELK_TRY(fit_blocks(step, window, ELK_NHWC_WIDTH, &t.x, &layer->x));
    const double blocks = (double)t.batches * (double)layer->y.output * (double)layer->x.output;
    ELK_TRY(expect_blocks_fit(step, &request.blocking, blocks));
    ELK_TRY(elk_linear_reshape(step, &request, &t.blocks));
    t.blocks_offset =
        elk_linear_reserve(step, (size_t)blocks * layer->output_channels * element_bytes);
    return elk_step_finish(step, run_transposed, &t, sizeof t);
}

enum { TRANSPOSE_SHAPE, TRANSPOSE_INPUT = 2, TRANSPOSE_BIASES };
enum { FIELD_ACTIVATION = 3, FIELD_BIAS_TYPE };

static const elk_linear_kind builtin_kind = {.input = TRANSPOSE_INPUT,
                                             .biases = TRANSPOSE_BIASES,
                                             .activation_field = FIELD_ACTIVATION,
                                             .bias_type_field = FIELD_BIAS_TYPE,
                                             .is_convolution = true};

static elk_status create_builtin(elk_step *step)
{
    const elk_filter_window window = elk_filter_window_of(step, ELK_LINEAR_NONE);
    return create_blocks(step, &builtin_kind, &window);
}

static elk_status reshape_builtin(elk_step *step)
{
    ELK_TRY(elk_expect_rank(step->inputs[TRANSPOSE_INPUT], ELK_NHWC_RANK, ELK_NHWC_RANK));
    elk_shape shape = {.rank = ELK_NHWC_RANK};
    ELK_TRY(elk_constant_integers(step->inputs[TRANSPOSE_SHAPE], ELK_NHWC_RANK, shape.dims));
    const elk_filter_window window = elk_filter_window_of(step, ELK_LINEAR_NONE);
    return reshape_blocks(step, &builtin_kind, &window, &shape);
}

static const elk_linear_kind mediapipe_kind = {
    .biases = 2, .activation_field = ELK_LINEAR_NONE, .is_convolution = true};

/* MediaPipe's operator has no operand for its output's shape. Several sizes of image give the same
 * size when they are convolved, and the shape in the file says which is meant. */
typedef struct mediapipe {
    const void *filter; /* what elk_filter_create() left */
    elk_filter_window window;
    elk_shape stated; /* of the output */
} mediapipe;

/* The options are a C struct that starts with these. What may follow them has no effect. */
static elk_status read_mediapipe_window(const elk_operator *op, elk_filter_window *out)
{
    enum { SAME = 1, VALID };
    struct {
        int32_t padding, x_stride, y_stride;
    } stored;
    ELK_REQUIRE(op->custom_options.size >= sizeof stored,
                "its options have %zu bytes, and need %zu", op->custom_options.size, sizeof stored);
    memcpy(&stored, op->custom_options.data, sizeof stored);
    ELK_REQUIRE(stored.padding == SAME || stored.padding == VALID, "padding %d is unknown",
                stored.padding);
    *out = (elk_filter_window){stored.padding == SAME ? ELK_PADDING_SAME : ELK_PADDING_VALID,
                               stored.y_stride, stored.x_stride, 1, 1};
    return ELK_OK;
}

static elk_status create_mediapipe(elk_step *step)
{
    mediapipe m = {.stated = step->outputs[0]->shape};
    ELK_TRY(read_mediapipe_window(step->op, &m.window));
    ELK_TRY(create_blocks(step, &mediapipe_kind, &m.window));
    m.filter = step->created;
    return elk_step_keep(step, &m, sizeof m);
}

/* The padding allows a stride's worth of sizes. One has the same remainder as the stated size. */
static int32_t mediapipe_size(const elk_step *step, const mediapipe *m, int dimension)
{
    const elk_axis axis = elk_filter_axis(step, &m->window, dimension);
    const int64_t stride = (int64_t)axis.stride, input = step->inputs[0]->shape.dims[dimension];
    if (input == 0) return 0;
    const bool is_same = m->window.padding == ELK_PADDING_SAME;
    const int64_t least = is_same ? 1 : (int64_t)axis.taps;
    const int64_t stated = m->stated.rank == ELK_NHWC_RANK ? m->stated.dims[dimension] : 0;
    const int64_t usual = is_same ? stride - 1 : 0;
    const bool is_placeholder = stated <= 1 || stated < least;
    return elk_dimension((input - 1) * stride + least +
                         (is_placeholder ? usual : (stated - least) % stride));
}

static elk_status reshape_mediapipe(elk_step *step)
{
    const mediapipe *m = step->created;
    const elk_tensor *input = step->inputs[0], *weights = step->inputs[ELK_LINEAR_WEIGHTS];
    ELK_TRY(elk_expect_rank(input, ELK_NHWC_RANK, ELK_NHWC_RANK));
    ELK_TRY(elk_expect_filter(weights));
    const elk_shape shape = {ELK_NHWC_RANK,
                             {input->shape.dims[ELK_NHWC_BATCH],
                              mediapipe_size(step, m, ELK_NHWC_HEIGHT),
                              mediapipe_size(step, m, ELK_NHWC_WIDTH), weights->shape.dims[0]}};
    step->created = m->filter;
    return reshape_blocks(step, &mediapipe_kind, &m->window, &shape);
}

const elk_operator_definition elk_transpose_conv = {
    .code = ELK_OP_TRANSPOSE_CONV,
    .create = create_builtin,
    .reshape = reshape_builtin,
    .shape_operands = ELK_INPUT(TRANSPOSE_SHAPE),
    .min_inputs = 3,
    .max_inputs = 4,
    .types = ELK_TYPES_LINEAR,
    .typed_input = TRANSPOSE_INPUT,
    .note = "shape operand: the output's shape",
    .accepts_empty = true,
};

const elk_operator_definition elk_mediapipe_transpose_conv = {
    .code = ELK_OP_CUSTOM,
    .custom_name = "Convolution2DTransposeBias",
    .create = create_mediapipe,
    .reshape = reshape_mediapipe,
    .min_inputs = 3,
    .types = ELK_TYPE(ELK_FLOAT32),
    .note = "MediaPipe's",
    .accepts_empty = true,
};
