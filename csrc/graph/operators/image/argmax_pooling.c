/* MediaPipe's MaxPoolingWithArgmax2D, and MaxUnpooling2D, which puts the maxima back in place.
 *
 * An index names a tap of the window, in a float32 tensor, in one of two ways:
 * - LiteRT runs these operators in XNNPACK, which counts down the columns and stores the bits of
 *   an int32. It takes only windows that tile the image, with no activation.
 * - MediaPipe's own kernels take the rest. They count along the rows, and store that plus 0.1.
 * Pooling gives what the one that takes it would. Unpooling reads both, since no small int32 has
 * the bits of a normal float. */
#include "graph/operators/image/argmax_pooling.h"

#include "graph/operators/numbers.h"
#include "graph/operators/operands.h"
#include "graph/operators/parallel.h"
#include "kernels/kernels.h"

/* The options are the start of a TfLitePoolParams. */
enum { PADDING, STRIDE_WIDTH, STRIDE_HEIGHT, FILTER_WIDTH, FILTER_HEIGHT, ACTIVATION, FIELD_COUNT };
enum { PADDING_SAME = 1, PADDING_VALID = 2 };

enum { VALUES, INDICES };

/* Below this, a float32 holds a tap's number plus 0.1 well enough. */
enum { MAX_TAPS = 1 << 20 };

/* Window i starts at `i * stride - padding` of the image that is not pooled. */
typedef struct window_axis {
    int64_t whole, pooled, filter, stride, padding;
} window_axis;

typedef struct windows {
    window_axis y, x;
    size_t batches, channels;
    int32_t padding;
    bool clamps, counts_down_columns;
    elk_real_range range;
} windows;

/* The taps of one window that lie in the image. There is at least one. */
typedef struct clipped {
    size_t first_pixel, first_tap, taps;
} clipped;

static clipped clip(const window_axis *axis, size_t window)
{
    const int64_t start = (int64_t)window * axis->stride - axis->padding;
    const int64_t first = start > 0 ? start : 0;
    const int64_t end = start + axis->filter < axis->whole ? start + axis->filter : axis->whole;
    return (clipped){(size_t)first, (size_t)(first - start), (size_t)(end - first)};
}

/* XNNPACK pads by repeating the edge, so it meets the first row or column at tap 0. */
static void renumber_down_columns(const windows *plan, clipped y, clipped x, int32_t *positions)
{
    if (y.taps == (size_t)plan->y.filter && x.first_tap == 0) return;
    for (size_t c = 0; c < plan->channels; c++) {
        const size_t row = (size_t)positions[c] % y.taps, column = (size_t)positions[c] / y.taps;
        positions[c] = (int32_t)((column ? column + x.first_tap : 0) * (size_t)plan->y.filter +
                                 (row ? row + y.first_tap : 0));
    }
}

static void renumber_along_rows(const windows *plan, clipped y, clipped x, int32_t *positions)
{
    const int32_t width = (int32_t)x.taps, skipped = (int32_t)plan->x.filter - width;
    const int32_t first = (int32_t)(y.first_tap * (size_t)plan->x.filter + x.first_tap);
    const size_t channels = plan->channels;
    for (size_t c = 0; skipped && c < channels; c++) positions[c] += positions[c] / width * skipped;
    for (size_t c = 0; c < channels; c++)
        positions[c] = (int32_t)elk_float_bits((float)(first + positions[c]) + 0.1F);
}

/* The kernel for this reads past its input, and an output has no slack. */
static void clamp_values(elk_real_range range, float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = elk_clamp_float(values[i], range.low, range.high);
}

static const char *pool_rows(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const windows *plan = run->parameters;
    const elk_elementwise_kernels *kernels = &run->kernels->elementwise;
    const size_t channels = plan->channels, line = (size_t)plan->x.whole * channels;
    const size_t height = (size_t)plan->y.pooled, width = (size_t)plan->x.pooled;
    for (size_t row = first; row < end; row++) {
        const clipped y = clip(&plan->y, row % height);
        const float *input = (const float *)run->inputs[0] +
                             (row / height * (size_t)plan->y.whole + y.first_pixel) * line;
        float *values = (float *)run->outputs[VALUES] + row * width * channels;
        int32_t *positions = (int32_t *)run->outputs[INDICES] + row * width * channels;
        for (size_t i = 0; i < width; i++, positions += channels) {
            const clipped x = clip(&plan->x, i);
            const elk_area area = plan->counts_down_columns
                                      ? (elk_area){x.taps, channels, y.taps, line, channels}
                                      : (elk_area){y.taps, line, x.taps, channels, channels};
            kernels->find_largest_floats(&area, input + x.first_pixel * channels,
                                         values + i * channels, positions);
            if (plan->counts_down_columns)
                renumber_down_columns(plan, y, x, positions);
            else
                renumber_along_rows(plan, y, x, positions);
        }
        if (plan->clamps) clamp_values(plan->range, values, width * channels);
    }
    return NULL;
}

static elk_status run_pooling(const elk_run *run)
{
    const windows *plan = run->parameters;
    return elk_parallel_for(run, plan->batches * (size_t)plan->y.pooled,
                            (size_t)(plan->y.stride * plan->x.whole) * plan->channels, pool_rows);
}

/* The first window whose tap number `tap` is at `pixel` or after it. */
static int64_t first_window(const window_axis *axis, int64_t tap, int64_t pixel)
{
    const int64_t distance = pixel + axis->padding - tap;
    const int64_t window = distance > 0 ? (distance + axis->stride - 1) / axis->stride : 0;
    return window < axis->pooled ? window : axis->pooled;
}

/* Fills a row of the output from row `y` of the windows in row `pooled_row` of the input. Where
 * windows overlap, the later one wins. */
static void unpool_row(const elk_run *run, size_t pooled_row, int64_t y, float *output)
{
    const windows *plan = run->parameters;
    const window_axis *across = &plan->x;
    for (int64_t x = across->filter; x-- > 0;) {
        const int64_t first = first_window(across, x, 0);
        const int64_t end = first_window(across, x, across->whole);
        if (first == end) continue;
        const float number = (float)(y * across->filter + x);
        const elk_unpooling_tap tap = {
            .pixels = (size_t)(end - first),
            .channels = plan->channels,
            .output_stride = (size_t)across->stride * plan->channels,
            .code = (int32_t)(x * plan->y.filter + y),
            .low = (int32_t)elk_float_bits(number > 0 ? number : FLT_MIN),
            .high = (int32_t)elk_float_bits(number + 1),
        };
        const size_t at = (pooled_row * (size_t)across->pooled + (size_t)first) * plan->channels;
        run->kernels->elementwise.unpool(
            &tap, (const float *)run->inputs[VALUES] + at,
            (const int32_t *)run->inputs[INDICES] + at,
            output + (size_t)(first * across->stride - across->padding + x) * plan->channels);
    }
}

static const char *unpool_rows(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const windows *plan = run->parameters;
    const window_axis *down = &plan->y;
    const size_t line = (size_t)plan->x.whole * plan->channels;
    for (size_t row = first; row < end; row++) {
        float *output = memset((float *)run->outputs[0] + row * line, 0, line * sizeof(float));
        const int64_t image = (int64_t)row / down->whole, y = (int64_t)row % down->whole;
        const int64_t last = first_window(down, 0, y + 1);
        for (int64_t i = first_window(down, down->filter - 1, y); i < last; i++)
            unpool_row(run, (size_t)(image * down->pooled + i),
                       y + down->padding - i * down->stride, output);
    }
    return NULL;
}

static elk_status run_unpooling(const elk_run *run)
{
    const windows *plan = run->parameters;
    return elk_parallel_for(run, plan->batches * (size_t)plan->y.whole,
                            (size_t)plan->x.whole * plan->channels, unpool_rows);
}

static elk_status read_options(const elk_operator *op, windows *out_plan)
{
    int32_t fields[FIELD_COUNT] = {0};
    const elk_bytes options = op->custom_options;
    ELK_REQUIRE(options.size >= ACTIVATION * sizeof *fields,
                "its options have %zu bytes, and must be a TfLitePoolParams", options.size);
    memcpy(fields, options.data, elk_min_size(options.size, sizeof fields));
    for (int i = STRIDE_WIDTH; i <= FILTER_HEIGHT; i++)
        ELK_REQUIRE(fields[i] > 0, "a stride or a size of its window is %d, and must be positive",
                    fields[i]);
    const window_axis y = {.filter = fields[FILTER_HEIGHT], .stride = fields[STRIDE_HEIGHT]};
    const window_axis x = {.filter = fields[FILTER_WIDTH], .stride = fields[STRIDE_WIDTH]};
    ELK_SUPPORT(y.filter * x.filter <= MAX_TAPS,
                "its window is %d by %d, and the limit is %d pixels", fields[FILTER_HEIGHT],
                fields[FILTER_WIDTH], MAX_TAPS);
    elk_real_range range;
    ELK_TRY(elk_activation_reals(fields[ACTIVATION], &range));
    const bool clamps = fields[ACTIVATION] != ELK_ACTIVATION_NONE;
    *out_plan = (windows){
        .y = y,
        .x = x,
        .padding = fields[PADDING],
        .clamps = clamps,
        .counts_down_columns = !clamps && y.stride == y.filter && x.stride == x.filter,
        .range = range,
    };
    return ELK_OK;
}

static elk_status create_pooling(elk_step *step)
{
    windows plan;
    ELK_TRY(read_options(step->op, &plan));
    ELK_REQUIRE(plan.padding == PADDING_SAME || plan.padding == PADDING_VALID,
                "the padding is number %d, and must be SAME or VALID", plan.padding);
    ELK_TRY(elk_expect_output(step, VALUES, ELK_FLOAT32));
    ELK_TRY(elk_expect_output(step, INDICES, ELK_FLOAT32));
    return elk_step_keep(step, &plan, sizeof plan);
}

/* Neither of the originals applies the padding or the activation here. */
static elk_status create_unpooling(elk_step *step)
{
    windows plan;
    ELK_TRY(read_options(step->op, &plan));
    ELK_TRY(elk_expect_type(step->inputs[INDICES], ELK_TYPE(ELK_FLOAT32)));
    ELK_TRY(elk_expect_output(step, 0, ELK_FLOAT32));
    return elk_step_keep(step, &plan, sizeof plan);
}

static void set_sizes(window_axis *axis, int64_t whole, int64_t pooled)
{
    const int64_t excess = (pooled - 1) * axis->stride + axis->filter - whole;
    axis->whole = whole;
    axis->pooled = pooled;
    axis->padding = excess > 0 ? excess / 2 : 0;
}

static elk_status fit_windows(window_axis *axis, int32_t whole, bool pads)
{
    const int64_t covered = pads || whole == 0 ? 1 : axis->filter;
    ELK_REQUIRE(covered == 1 || covered <= whole,
                "the window's size is %lld, but the image's only %d", (long long)covered, whole);
    set_sizes(axis, whole, (whole - covered + axis->stride) / axis->stride);
    return ELK_OK;
}

static elk_status start_plan(const elk_step *step, windows *out_plan)
{
    ELK_TRY(elk_expect_rank(step->inputs[0], 4, 4));
    *out_plan = *(const windows *)step->created;
    out_plan->batches = (size_t)step->inputs[0]->shape.dims[0];
    out_plan->channels = (size_t)step->inputs[0]->shape.dims[3];
    return ELK_OK;
}

static elk_status reshape_pooling(elk_step *step)
{
    windows plan;
    ELK_TRY(start_plan(step, &plan));
    const int32_t *dims = step->inputs[0]->shape.dims;
    ELK_TRY(fit_windows(&plan.y, dims[1], plan.padding == PADDING_SAME));
    ELK_TRY(fit_windows(&plan.x, dims[2], plan.padding == PADDING_SAME));
    const elk_shape shape = {4, {dims[0], (int32_t)plan.y.pooled, (int32_t)plan.x.pooled, dims[3]}};
    ELK_TRY(elk_step_output(step, VALUES, ELK_FLOAT32, &shape));
    ELK_TRY(elk_step_output(step, INDICES, ELK_FLOAT32, &shape));
    step->other_work = (uint64_t)(plan.y.filter * plan.x.filter) * step->outputs[0]->count;
    return elk_step_finish(step, run_pooling, &plan, sizeof plan);
}

static elk_status reshape_unpooling(elk_step *step)
{
    windows plan;
    ELK_TRY(start_plan(step, &plan));
    const elk_shape *values = &step->inputs[VALUES]->shape;
    const elk_shape *indices = &step->inputs[INDICES]->shape;
    ELK_REQUIRE(elk_shape_equal(values, indices),
                "its values are %s and its indices %s, and must have one shape",
                elk_shape_text(values).text, elk_shape_text(indices).text);
    const int32_t *dims = values->dims;
    set_sizes(&plan.y, dims[1] * plan.y.filter, dims[1]);
    set_sizes(&plan.x, dims[2] * plan.x.filter, dims[2]);
    const elk_shape shape = {
        4, {dims[0], elk_dimension(plan.y.whole), elk_dimension(plan.x.whole), dims[3]}};
    ELK_TRY(elk_step_output(step, 0, ELK_FLOAT32, &shape));
    return elk_step_finish(step, run_unpooling, &plan, sizeof plan);
}

const elk_operator_definition elk_argmax_pooling_operator = {
    .code = ELK_OP_CUSTOM,
    .custom_name = "MaxPoolingWithArgmax2D",
    .create = create_pooling,
    .reshape = reshape_pooling,
    .min_inputs = 1,
    .max_outputs = 2,
    .types = ELK_TYPE(ELK_FLOAT32),
    .note = "MediaPipe's",
    .accepts_empty = true,
};

const elk_operator_definition elk_unpooling_operator = {
    .code = ELK_OP_CUSTOM,
    .custom_name = "MaxUnpooling2D",
    .create = create_unpooling,
    .reshape = reshape_unpooling,
    .min_inputs = 2,
    .types = ELK_TYPE(ELK_FLOAT32),
    .note = "MediaPipe's; a value whose index is outside the window is dropped",
    .accepts_empty = true,
};
