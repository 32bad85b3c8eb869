/* Decides how a convolution is staged, packed and cut into tasks. */
#include "kernels/matrix/convolution_parts.h"

enum {
    /* A band's input and output should stay well within the second-level cache... */
    BAND_BYTES = 64 << 10,
    /* ...but be enough to repay fetching the weights, or starting down a depthwise column. */
    MIN_BAND_PIXELS = 96,
    MIN_DEPTHWISE_ROWS = 14,

    /* In vector instructions: a task of a few microseconds repays handing it to a thread. */
    MIN_TASK_COST = 12000,
    OUTPUT_COST = 6,
    DEPTHWISE_STEP_COST = 2,
    TASKS_PER_THREAD = 2,
};

/* Sizes are multiplied as doubles until they are known to be small. */
static elk_status check_size(double bytes, uint64_t limit, const char *what)
{
    if (bytes <= (double)limit) return ELK_OK;
    return elk_fail(ELK_UNSUPPORTED, "its %s would take %.0f bytes, and the limit is %.0f", what,
                    bytes, (double)limit);
}

static bool is_identity(const elk_axis *axis)
{
    return axis->taps == 1 && axis->stride == 1 && axis->padding == 0 &&
           axis->input == axis->output;
}

static void choose_method(elk_convolution *plan)
{
    elk_convolution_layer *layer = &plan->layer;
    plan->is_depthwise =
        layer->groups == layer->input_channels && layer->groups == layer->output_channels;
    plan->is_pointwise = !plan->is_depthwise && is_identity(&layer->y) && is_identity(&layer->x);
    if (plan->is_pointwise) {
        layer->y.input = layer->y.output = layer->batches * layer->y.input * layer->x.input;
        layer->batches = layer->x.input = layer->x.output = 1;
    }
    const elk_axis *y = &layer->y;
    if (plan->is_depthwise && y->taps == layer->x.taps && y->taps % 2 && y->taps >= 3 &&
        y->taps <= plan->routines.most_rolled_side &&
        (y->stride == 1 || (y->stride == 2 && y->dilation == 1)))
        plan->rolling_stride = y->stride;
}

static void choose_encoding(elk_convolution *plan)
{
    const elk_convolution_layer *layer = &plan->layer;
    const elk_panel_format *format = &plan->routines.format;
    plan->weight_sign = 1;
    if (layer->dtype == ELK_FLOAT32) return;

    const bool is_signed = layer->dtype == ELK_INT8;
    plan->is_widened = format->weight_bytes == 2 && !plan->is_depthwise;
    plan->flip = is_signed == format->signed_bytes ? 0 : 0x80;
    if (format->weight_bytes == 1)
        plan->weight_offset = (is_signed ? 0 : 128) - layer->weight_zero_point;

    /* A depthwise kernel needs the offset to be an int8. Negating both operands makes it one. */
    if (plan->is_depthwise && plan->weight_offset > INT8_MAX) {
        plan->flip ^= 0xff;
        plan->weight_sign = -1;
        plan->weight_offset = -INT8_MAX;
    }
    const uint8_t zero = (uint8_t)layer->input_zero_point ^ plan->flip;
    plan->staged_zero = format->signed_bytes ? (int8_t)zero : zero;
}

/* The fewest whole pixels that nearly fill whole panels. */
static size_t depthwise_period(const elk_convolution_layer *layer, size_t panel_columns)
{
    size_t period = layer->output_channels;
    for (size_t pixels = 1; pixels < layer->x.output; pixels++, period += layer->output_channels)
        if (elk_round_up(period, panel_columns) - period <= period / 32) break;
    return period;
}

static elk_status lay_out_weights(elk_convolution *plan)
{
    const elk_convolution_layer *layer = &plan->layer;
    const elk_panel_format *format = &plan->routines.format;
    const size_t taps = layer->y.taps * layer->x.taps;
    const size_t groups = plan->is_depthwise ? 1 : layer->groups;
    size_t column_multiple = format->lanes;
    if (plan->is_depthwise) {
        plan->run_taps = plan->rolling_stride ? layer->x.taps : taps;
        plan->panel_columns = column_multiple = ELK_DEPTHWISE_VECTORS * format->lanes;
        plan->group_columns = depthwise_period(layer, plan->panel_columns);
    } else {
        plan->run_taps = layer->x.dilation == 1 && groups == 1 ? layer->x.taps : 1;
        plan->panel_columns = format->vectors * format->lanes;
        plan->group_columns = layer->output_channels / groups;
    }
    const size_t run_weights = plan->run_taps * (layer->input_channels / layer->groups);
    plan->runs = taps / plan->run_taps;
    plan->run_steps = elk_divide_up(run_weights, ELK_STEP_BYTES / format->weight_bytes);
    plan->group_panels = elk_divide_up(plan->group_columns, plan->panel_columns);
    plan->panel_count = groups * plan->group_panels;

    const size_t steps = ELK_PANEL_STEPS + plan->runs * plan->run_steps;
    const size_t padded_columns = elk_round_up(plan->group_columns, column_multiple);
    ELK_TRY(check_size((double)groups * (double)padded_columns * (double)steps * ELK_STEP_BYTES,
                       ELK_MAX_CONVOLUTION_BYTES, "packed weights"));
    plan->column_bytes = steps * ELK_STEP_BYTES;
    plan->group_bytes = padded_columns * plan->column_bytes;
    plan->packed_bytes = groups * plan->group_bytes;
    return ELK_OK;
}

static elk_status lay_out_lines(elk_convolution *plan)
{
    const elk_axis *x = &plan->layer.x;
    plan->is_staged = !plan->is_pointwise || plan->is_widened || plan->flip;
    plan->pixel_bytes = plan->layer.input_channels * (plan->is_widened ? 2 : plan->element_bytes);
    ELK_TRY(check_size((double)elk_axis_span(x, x->output) * (double)plan->pixel_bytes *
                           (double)elk_axis_extent(&plan->layer.y),
                       ELK_MAX_CONVOLUTION_BYTES, "padded input"));
    if (plan->is_depthwise) {
        plan->phases = elk_min_size(x->stride, elk_axis_extent(x));
        plan->phase_pixels = x->output + (elk_axis_extent(x) - 1) / x->stride;
    } else {
        plan->phases = 1;
        plan->phase_pixels = elk_axis_span(x, x->output);
    }
    plan->phase_bytes = plan->phase_pixels * plan->pixel_bytes;
    if (plan->is_depthwise && plan->phase_bytes > ELK_ALIGNMENT)
        plan->phase_bytes = elk_round_up(plan->phase_bytes, ELK_ALIGNMENT);
    plan->line_bytes = plan->phases * plan->phase_bytes;
    return ELK_OK;
}

size_t elk_convolution_cached_rows(const elk_convolution *plan)
{
    const elk_convolution_layer *layer = &plan->layer;
    const uint64_t row_bytes = (uint64_t)layer->y.stride * plan->line_bytes +
                               layer->x.output * layer->output_channels * plan->element_bytes;
    const size_t least = plan->is_depthwise
                             ? MIN_DEPTHWISE_ROWS * layer->y.dilation / layer->y.stride
                             : elk_divide_up(MIN_BAND_PIXELS, layer->x.output);
    /* Lines that neighbouring bands share are staged twice. */
    const size_t shared = elk_divide_up(elk_axis_extent(&layer->y), layer->y.stride);
    return elk_max_size(elk_max_size(least, shared), BAND_BYTES / row_bytes);
}

double elk_convolution_worth(const elk_convolution *plan)
{
    const elk_convolution_layer *layer = &plan->layer;
    const size_t steps = plan->runs * plan->run_steps;
    const double vectors =
        (double)(layer->batches * layer->y.output * layer->x.output) *
        (double)elk_divide_up(layer->output_channels, plan->routines.format.lanes);
    const size_t cost = OUTPUT_COST + steps * (plan->is_depthwise ? DEPTHWISE_STEP_COST : 1);
    return vectors * (double)cost / MIN_TASK_COST;
}

static size_t tasks_for_threads(const elk_convolution *plan, size_t threads)
{
    const double worth = elk_convolution_worth(plan);
    if (threads > 1 && worth >= (double)(threads * TASKS_PER_THREAD))
        return threads * TASKS_PER_THREAD;
    return (size_t)fmax(1, fmin(worth, (double)threads));
}

static elk_status cut_into_tasks(elk_convolution *plan, size_t threads)
{
    const elk_convolution_layer *layer = &plan->layer;
    const size_t height = layer->y.output;
    const size_t wanted = elk_divide_up(tasks_for_threads(plan, threads), layer->batches);
    size_t bands = elk_divide_up(height, elk_convolution_cached_rows(plan));

    /* Threads that share out the panels each read all the input; those that share out the rows each
     * read all the weights. */
    const double input_bytes = (double)layer->y.input * (double)plan->line_bytes;
    plan->panel_parts = 1;
    if (!plan->is_depthwise && bands < wanted &&
        (height < wanted || (double)plan->packed_bytes > 4 * input_bytes))
        plan->panel_parts = elk_min_size(plan->panel_count, elk_divide_up(wanted, bands));
    bands = elk_max_size(bands, elk_divide_up(wanted, plan->panel_parts));
    if (wanted > 1 && plan->panel_parts == 1)
        bands = elk_round_up(bands, elk_min_size(threads, wanted));

    size_t rows = elk_divide_up(height, bands);
    if (plan->is_pointwise && rows > (size_t)2 * ELK_ROW_MULTIPLE)
        rows = elk_min_size(height, elk_round_up(rows, ELK_ROW_MULTIPLE));
    plan->image_bands = elk_divide_up(height, rows);
    plan->task_count = layer->batches * plan->image_bands * plan->panel_parts;
    return elk_convolution_set_band(plan, rows);
}

static size_t run_offset_count(const elk_convolution *plan)
{
    const size_t step_taps = ELK_STEP_BYTES / plan->routines.format.weight_bytes;
    return plan->is_depthwise ? plan->runs * plan->run_steps * step_taps : plan->runs;
}

elk_status elk_convolution_set_band(elk_convolution *plan, size_t rows)
{
    plan->band_rows = rows;
    const uint64_t lines = elk_axis_span(&plan->layer.y, plan->band_rows);
    ELK_TRY(check_size((double)lines * (double)plan->line_bytes, ELK_MAX_CONVOLUTION_BYTES,
                       "padded input"));
    plan->staged_bytes =
        plan->is_staged ? elk_round_up(lines * plan->line_bytes + ELK_STAGING_SLACK, ELK_ALIGNMENT)
                        : 0;
    const size_t pixels = plan->is_depthwise ? 0 : plan->band_rows * plan->layer.x.output;
    plan->offset_count = run_offset_count(plan) + pixels;
    plan->scratch_bytes = plan->staged_bytes;
    if (plan->weight_offset) plan->scratch_bytes += pixels * sizeof(int32_t) + ELK_STAGING_SLACK;
    return ELK_OK;
}

elk_status elk_convolution_plan(const elk_convolution_layer *layer, const elk_kernels *kernels,
                                int threads, elk_convolution *out_plan)
{
    const bool is_real = layer->dtype == ELK_FLOAT32;
    *out_plan = (elk_convolution){
        .layer = *layer,
        .routines = is_real ? kernels->matrix.real : kernels->matrix.quantized,
        .element_bytes = is_real ? sizeof(float) : 1,
    };
    choose_method(out_plan);
    choose_encoding(out_plan);
    ELK_TRY(lay_out_weights(out_plan));
    ELK_TRY(lay_out_lines(out_plan));
    ELK_TRY(cut_into_tasks(out_plan, (size_t)threads));
    return check_size((double)out_plan->task_count * (double)out_plan->staged_bytes,
                      ELK_MAX_STAGED_BYTES, "padded images");
}

static uint32_t tap_offset(const elk_convolution *plan, size_t tap)
{
    const elk_axis *x = &plan->layer.x;
    return (uint32_t)(tap / x->taps * plan->layer.y.dilation * plan->line_bytes +
                      elk_staged_offset(plan, tap % x->taps * x->dilation));
}

void elk_convolution_set_offsets(elk_convolution *plan, uint32_t *offsets)
{
    const elk_convolution_layer *layer = &plan->layer;
    const size_t per_run = run_offset_count(plan) / plan->runs;
    plan->run_offsets = offsets;
    /* The taps that pad a depthwise run have no weight, so any input will do. */
    for (size_t run = 0; run < plan->runs; run++)
        for (size_t i = 0; i < per_run; i++)
            *offsets++ =
                tap_offset(plan, run * plan->run_taps + elk_min_size(i, plan->run_taps - 1));
    if (plan->is_depthwise) return;
    plan->row_offsets = offsets;
    for (size_t y = 0; y < plan->band_rows; y++)
        for (size_t x = 0; x < layer->x.output; x++)
            *offsets++ = (uint32_t)(y * layer->y.stride * plan->line_bytes +
                                    x * layer->x.stride * plan->pixel_bytes);
}
