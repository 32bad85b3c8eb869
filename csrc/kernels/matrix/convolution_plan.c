/* Decides how a convolution of images of one size is staged and cut into tasks. */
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

    /* In floats: the least of an image that is worth measuring on another thread. */
    MIN_MEASURED = 1 << 16,
};

static bool is_identity(const elk_axis *axis)
{
    return axis->taps == 1 && axis->stride == 1 && axis->padding == 0 &&
           axis->input == axis->output;
}

/* A convolution of 1 by 1 is a matrix product, whose rows are all the pixels of all the images. */
static void flatten_if_pointwise(elk_convolution *plan)
{
    elk_convolution_layer *layer = &plan->layer;
    plan->is_pointwise = !plan->layout.is_depthwise && !elk_codes_images(layer) &&
                         is_identity(&layer->y) && is_identity(&layer->x);
    if (!plan->is_pointwise) return;
    layer->y.input = layer->y.output = layer->batches * layer->y.input * layer->x.input;
    layer->batches = layer->x.input = layer->x.output = 1;
}

/* A depthwise layout may repeat its weights for more pixels than a row of this image has. */
static size_t used_panels(const elk_convolution *plan)
{
    if (!plan->layout.is_depthwise) return plan->layout.panel_count;
    const uint64_t row = (uint64_t)plan->layer.x.output * plan->layer.output_channels;
    return row < plan->layout.group_columns ? elk_divide_up((size_t)row, plan->layout.panel_columns)
                                            : plan->layout.panel_count;
}

static elk_status lay_out_lines(elk_convolution *plan)
{
    const elk_axis *x = &plan->layer.x;
    const bool is_converted = plan->layout.is_widened || elk_is_hybrid(&plan->layer);
    plan->is_staged = !plan->is_pointwise || is_converted || plan->layout.flip;
    plan->pixel_bytes =
        plan->layer.input_channels *
        (is_converted ? plan->layout.routines.format.weight_bytes : plan->layout.element_bytes);
    ELK_TRY(
        elk_check_convolution_size((double)elk_axis_span(x, x->output) * (double)plan->pixel_bytes *
                                       (double)elk_axis_extent(&plan->layer.y),
                                   ELK_MAX_CONVOLUTION_BYTES, "padded input"));
    if (plan->layout.is_depthwise) {
        plan->phases = elk_min_size(x->stride, elk_axis_extent(x));
        plan->phase_pixels = x->output + (elk_axis_extent(x) - 1) / x->stride;
    } else {
        plan->phases = 1;
        plan->phase_pixels = elk_axis_span(x, x->output);
    }
    plan->phase_bytes = plan->phase_pixels * plan->pixel_bytes;
    if (plan->layout.is_depthwise && plan->phase_bytes > ELK_ALIGNMENT)
        plan->phase_bytes = elk_round_up(plan->phase_bytes, ELK_ALIGNMENT);
    plan->line_bytes = plan->phases * plan->phase_bytes;
    return ELK_OK;
}

size_t elk_convolution_cached_rows(const elk_convolution *plan)
{
    const elk_convolution_layer *layer = &plan->layer;
    /* Taller bands pay where the lines that they share are quantized twice. */
    const size_t output_bytes =
        layer->arithmetic == ELK_HYBRID_BY_IMAGE ? 1 : plan->layout.output_bytes;
    const uint64_t row_bytes = (uint64_t)layer->y.stride * plan->line_bytes +
                               layer->x.output * layer->output_channels * output_bytes;
    const size_t least = plan->layout.is_depthwise
                             ? MIN_DEPTHWISE_ROWS * layer->y.dilation / layer->y.stride
                             : elk_divide_up(MIN_BAND_PIXELS, layer->x.output);
    /* Lines that neighbouring bands share are staged twice. */
    const size_t shared = elk_divide_up(elk_axis_extent(&layer->y), layer->y.stride);
    return elk_max_size(elk_max_size(least, shared), BAND_BYTES / row_bytes);
}

double elk_convolution_work(const elk_convolution *plan)
{
    const elk_convolution_layer *layer = &plan->layer;
    const size_t steps = plan->layout.runs * plan->layout.run_steps;
    const double vectors =
        (double)(layer->batches * layer->y.output * layer->x.output) *
        (double)elk_divide_up(layer->output_channels, plan->layout.routines.format.lanes);
    const size_t cost = OUTPUT_COST + steps * (plan->layout.is_depthwise ? DEPTHWISE_STEP_COST : 1);
    return vectors * (double)cost / MIN_TASK_COST;
}

static size_t tasks_for_threads(const elk_convolution *plan, size_t threads)
{
    const double work = elk_convolution_work(plan);
    if (threads > 1 && work >= (double)(threads * TASKS_PER_THREAD))
        return threads * TASKS_PER_THREAD;
    return (size_t)fmax(1, fmin(work, (double)threads));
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
    if (!plan->layout.is_depthwise && bands < wanted &&
        (height < wanted || layer->borrows_weights ||
         (double)plan->layout.packed_bytes > 4 * input_bytes))
        plan->panel_parts = elk_min_size(plan->panel_count, elk_divide_up(wanted, bands));
    bands = elk_max_size(bands, elk_divide_up(wanted, plan->panel_parts));
    if (wanted > 1 && plan->panel_parts == 1)
        bands = elk_round_up(bands, elk_min_size(threads, wanted));

    size_t rows = elk_divide_up(height, bands);
    const size_t multiple =
        layer->borrows_weights ? plan->layout.routines.format.lanes : ELK_ROW_MULTIPLE;
    if (plan->is_pointwise && rows > 2 * multiple)
        rows = elk_min_size(height, elk_round_up(rows, multiple));
    plan->image_bands = elk_divide_up(height, rows);
    plan->task_count = layer->batches * plan->image_bands * plan->panel_parts;
    return elk_convolution_set_band(plan, rows);
}

static size_t run_offset_count(const elk_convolution *plan)
{
    const size_t step_taps = ELK_STEP_BYTES / plan->layout.routines.format.weight_bytes;
    return plan->layout.is_depthwise ? plan->layout.runs * plan->layout.run_steps * step_taps
                                     : plan->layout.runs;
}

elk_status elk_convolution_set_band(elk_convolution *plan, size_t rows)
{
    plan->band_rows = rows;
    const uint64_t lines = elk_axis_span(&plan->layer.y, plan->band_rows);
    ELK_TRY(elk_check_convolution_size((double)lines * (double)plan->line_bytes,
                                       ELK_MAX_CONVOLUTION_BYTES, "padded input"));
    plan->staged_bytes =
        plan->is_staged ? elk_round_up(lines * plan->line_bytes + ELK_STAGING_SLACK, ELK_ALIGNMENT)
                        : 0;
    const size_t pixels = plan->layout.is_depthwise ? 0 : plan->band_rows * plan->layer.x.output;
    plan->offset_count = run_offset_count(plan) + pixels;
    plan->scratch_bytes = plan->staged_bytes;
    if (plan->layout.weight_offset)
        plan->scratch_bytes += pixels * sizeof(int32_t) + ELK_STAGING_SLACK;
    if (elk_is_hybrid(&plan->layer))
        plan->scratch_bytes +=
            (plan->layer.arithmetic == ELK_HYBRID_BY_PIXEL ? pixels : 1) * sizeof(elk_row_coding);
    if (!plan->layer.borrows_weights) return ELK_OK;
    const uint64_t bytes = elk_unpacked_scratch_bytes(&plan->layout.routines.format, pixels,
                                                      plan->layer.input_channels);
    ELK_TRY(
        elk_check_convolution_size((double)bytes, ELK_MAX_CONVOLUTION_BYTES, "transposed input"));
    plan->unpacked_offset = elk_round_up(plan->scratch_bytes, ELK_ALIGNMENT);
    plan->scratch_bytes = plan->unpacked_offset + (size_t)bytes;
    return ELK_OK;
}

static size_t count_measures(const elk_convolution_layer *layer, size_t threads)
{
    if (!elk_codes_images(layer)) return 0;
    const size_t floats = layer->y.input * layer->x.input * layer->input_channels;
    return layer->batches * elk_max_size(1, elk_min_size(threads, floats / MIN_MEASURED));
}

elk_status elk_convolution_plan(const elk_convolution_layer *layer, const elk_weight_layout *layout,
                                int threads, elk_convolution *out_plan)
{
    *out_plan = (elk_convolution){.layer = *layer, .layout = *layout};
    flatten_if_pointwise(out_plan);
    out_plan->panel_count = used_panels(out_plan);
    out_plan->measure_count = count_measures(layer, (size_t)threads);
    ELK_TRY(lay_out_lines(out_plan));
    ELK_TRY(cut_into_tasks(out_plan, (size_t)threads));
    return elk_check_convolution_size((double)out_plan->task_count * (double)out_plan->staged_bytes,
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
    const size_t per_run = run_offset_count(plan) / plan->layout.runs;
    plan->run_offsets = offsets;
    /* The taps that pad a depthwise run have no weight, so any input will do. */
    for (size_t run = 0; run < plan->layout.runs; run++)
        for (size_t i = 0; i < per_run; i++)
            *offsets++ = tap_offset(plan, run * plan->layout.run_taps +
                                              elk_min_size(i, plan->layout.run_taps - 1));
    if (plan->layout.is_depthwise) return;
    plan->row_offsets = offsets;
    for (size_t y = 0; y < plan->band_rows; y++)
        for (size_t x = 0; x < layer->x.output; x++)
            *offsets++ = (uint32_t)(y * layer->y.stride * plan->line_bytes +
                                    x * layer->x.stride * plan->pixel_bytes);
}
