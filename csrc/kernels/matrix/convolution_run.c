/* Runs one task of a convolution: stages a band of the input, and calls the kernels on it. */
#include "kernels/matrix/convolution_parts.h"

#include <string.h>

static size_t input_pixel_bytes(const elk_convolution *plan)
{
    return plan->layer.input_channels * plan->layout.element_bytes;
}

/* Stages `count` pixels that are `step` apart. */
static void stage_pixels(const elk_convolution_call *call, uint8_t *staged, const uint8_t *pixels,
                         size_t count, size_t step)
{
    const elk_convolution *plan = call->plan;
    const elk_matrix_kernels *kernels = &call->kernels->matrix;
    const size_t bytes = input_pixel_bytes(plan);
    if (plan->layout.is_widened)
        kernels->widen((int16_t *)staged, pixels, count * bytes, plan->layout.flip,
                       (uint8_t)plan->layout.staged_zero);
    else if (step == 1)
        kernels->gather(staged, pixels, 1, count * bytes, 0, plan->layout.flip);
    else
        kernels->gather(staged, pixels, count, bytes, step * bytes, plan->layout.flip);
}

static void stage_zeros(const elk_convolution *plan, uint8_t *staged, size_t bytes)
{
    if (bytes) memset(staged, plan->layout.is_widened ? 0 : plan->layout.staged_zero, bytes);
}

/* How many of the positions `start`, `start + step` and so on are below `limit`, up to `most`. */
static size_t count_below(size_t start, size_t step, size_t limit, size_t most)
{
    if (start >= limit) return 0;
    return elk_min_size(most, step == 1 ? limit - start : elk_divide_up(limit - start, step));
}

/* Works strictly forwards, because the kernels write beyond what they stage. */
void elk_stage_line(const elk_convolution_call *call, const uint8_t *image, size_t padded,
                    uint8_t *staged)
{
    const elk_convolution *plan = call->plan;
    const elk_axis *x = &plan->layer.x, *y = &plan->layer.y;
    if (padded < y->padding || padded - y->padding >= y->input) {
        stage_zeros(plan, staged, plan->line_bytes);
        return;
    }
    const size_t line = (padded - y->padding) * x->input;
    const size_t step = plan->layout.is_depthwise ? x->stride : 1;
    for (size_t phase = 0; phase < plan->phases; phase++, staged += plan->phase_bytes) {
        const size_t first = count_below(phase, step, x->padding, plan->phase_pixels);
        const size_t end = count_below(phase, step, x->padding + x->input, plan->phase_pixels);
        stage_zeros(plan, staged, first * plan->pixel_bytes);
        if (image && first < end)
            stage_pixels(call, staged + first * plan->pixel_bytes,
                         image +
                             (line + phase + first * step - x->padding) * input_pixel_bytes(plan),
                         end - first, step);
        stage_zeros(plan, staged + end * plan->pixel_bytes,
                    (plan->phase_pixels - end) * plan->pixel_bytes);
    }
}

const uint8_t *elk_stage_band(const elk_convolution_call *call, const elk_band *band,
                              uint8_t *scratch)
{
    const elk_convolution *plan = call->plan;
    if (elk_is_hybrid(&plan->layer)) {
        elk_stage_hybrid_band(call, band, scratch);
        return scratch;
    }
    if (plan->layer.arithmetic == ELK_ROUNDED_BY_IMAGE) {
        elk_stage_rounded_band(call, band, scratch);
        return scratch;
    }
    if (plan->is_pointwise) {
        const uint8_t *pixels = band->image + band->first_row * input_pixel_bytes(plan);
        if (!plan->is_staged) return pixels;
        stage_pixels(call, scratch, pixels, band->rows, 1);
        return scratch;
    }
    const elk_axis *y = &plan->layer.y;
    const size_t lines = elk_axis_span(y, band->rows);
    for (size_t i = 0; i < lines; i++)
        elk_stage_line(call, band->image, band->first_row * y->stride + i,
                       scratch + i * plan->line_bytes);
    return scratch;
}

static void apply_table(const elk_convolution_call *call, uint8_t *output, size_t pixels,
                        size_t channels)
{
    if (!call->output_table) return;
    if (channels == call->output_stride) {
        channels *= pixels;
        pixels = 1;
    }
    for (size_t i = 0; i < pixels; i++, output += call->output_stride)
        call->kernels->elementwise.lookup(output, output, channels, call->output_table);
}

/* Leaves out the bytes that pad each run to whole steps. */
static void sum_rows(const elk_convolution_call *call, elk_product product, int32_t *out_terms)
{
    const elk_convolution *plan = call->plan;
    product.run_bytes = plan->layout.run_taps * (plan->layer.input_channels / plan->layer.groups);
    call->kernels->matrix.sum_rows(&product, plan->layout.weight_offset, out_terms);
}

static void multiply_borrowed(const elk_convolution_call *call, const elk_product *product,
                              size_t first_column, bool is_first, uint8_t *scratch)
{
    const size_t depth = call->plan->layer.input_channels;
    const elk_unpacked unpacked = {call->weights + first_column * depth, depth,
                                   call->plan->layer.output_channels - first_column,
                                   scratch + call->plan->unpacked_offset, is_first};
    call->kernels->matrix.product_unpacked(product, &unpacked);
}

static void run_products(const elk_convolution_call *call, const elk_band *band,
                         const uint8_t *input, uint8_t *scratch)
{
    const elk_convolution *plan = call->plan;
    int32_t *row_terms =
        plan->layout.weight_offset ? (int32_t *)(scratch + plan->staged_bytes) : NULL;
    elk_product product = {
        .row_offsets = plan->row_offsets,
        .run_offsets = plan->run_offsets,
        .rows = band->rows * plan->layer.x.output,
        .runs = plan->layout.runs,
        .run_bytes = plan->layout.run_steps * ELK_STEP_BYTES,
        .row_terms = row_terms,
        .stage = plan->layer.stage,
        .output_stride = call->output_stride,
        .output_offsets = band->output_offsets,
        .output_table = plan->layout.routines.applies_tables ? call->output_table : NULL,
        .codings =
            elk_is_hybrid(&plan->layer) ? (elk_row_coding *)(scratch + plan->staged_bytes) : NULL,
        .coding_step = plan->layer.arithmetic == ELK_HYBRID_BY_PIXEL,
        .rule = plan->layer.rule,
        .weight_zero_point =
            plan->layout.weight_dtype == ELK_INT16 ? plan->layer.weight_zero_point : 0,
    };
    const size_t group_input_bytes = plan->pixel_bytes / plan->layer.groups;
    size_t channels = 0;
    for (size_t index = band->first_panel; index < band->end_panel; index++) {
        const elk_panel_place place = elk_convolution_panel(&plan->layout, index);
        product.input = input + place.group * group_input_bytes;
        if (row_terms && (index == band->first_panel || place.first == 0))
            sum_rows(call, product, row_terms);
        product.panel = call->packed + place.offset;
        product.columns = place.columns;
        product.output = band->output + (place.group * plan->layout.group_columns + place.first) *
                                            plan->layout.output_bytes;
        if (plan->layer.borrows_weights)
            multiply_borrowed(call, &product, place.first, index == band->first_panel, scratch);
        else
            plan->layout.routines.product(&product);
        channels += place.columns;
    }
    if (product.output_table) return;
    const elk_panel_place start = elk_convolution_panel(&plan->layout, band->first_panel);
    apply_table(call, band->output + start.group * plan->layout.group_columns + start.first,
                product.rows, channels);
}

/* Rows that are a dilation apart share their lines, so each such set is rolled through in turn. */
static void roll_depthwise(const elk_convolution *plan, const elk_depthwise *whole)
{
    const size_t sets = plan->layer.y.dilation;
    for (size_t set = 0; set < sets && set < whole->rows; set++) {
        elk_depthwise part = *whole;
        part.input += set * whole->input_stride;
        part.output += set * whole->output_stride;
        part.input_stride *= sets;
        part.output_stride *= sets;
        part.rows = count_below(set, sets, whole->rows, whole->rows);
        plan->layout.routines.depthwise_rolling(&part, plan->layer.y.taps,
                                                plan->layout.rolling_stride);
    }
}

static void run_depthwise(const elk_convolution_call *call, const elk_band *band,
                          const uint8_t *input)
{
    const elk_convolution *plan = call->plan;
    const elk_convolution_layer *layer = &plan->layer;
    elk_depthwise depthwise = {
        .input = input,
        .input_stride = layer->y.stride * plan->line_bytes,
        .rows = band->rows,
        .tap_offsets = plan->run_offsets,
        .steps = plan->layout.runs * plan->layout.run_steps,
        .period = plan->layout.group_columns,
        .length = layer->x.output * layer->output_channels,
        .weight_offset = plan->layout.weight_offset,
        .stage = layer->stage,
        .output = band->output,
        .output_stride = layer->x.output * call->output_stride,
        .rule = layer->rule,
    };
    for (size_t index = band->first_panel; index < band->end_panel; index++) {
        const elk_panel_place place = elk_convolution_panel(&plan->layout, index);
        depthwise.panel = call->packed + place.offset;
        depthwise.first = place.first;
        depthwise.columns = place.columns;
        if (plan->layout.rolling_stride)
            roll_depthwise(plan, &depthwise);
        else
            plan->layout.routines.depthwise(&depthwise);
    }
    apply_table(call, band->output, band->rows * layer->x.output, layer->output_channels);
}

void elk_compute_band(const elk_convolution_call *call, const elk_band *band, const uint8_t *staged,
                      uint8_t *scratch)
{
    if (call->plan->layout.is_depthwise)
        run_depthwise(call, band, staged);
    else
        run_products(call, band, staged, scratch);
}

void elk_convolution_run(const elk_convolution_call *call, size_t task, uint8_t *scratch)
{
    const elk_convolution *plan = call->plan;
    const elk_convolution_layer *layer = &plan->layer;
    const size_t bands = layer->batches * plan->image_bands;
    const size_t part = task / bands, image = task % bands / plan->image_bands;
    const size_t first_row = task % plan->image_bands * plan->band_rows;
    const elk_band band = {
        .image = call->input + image * layer->y.input * layer->x.input * input_pixel_bytes(plan),
        .image_number = image,
        .first_row = first_row,
        .rows = elk_min_size(plan->band_rows, layer->y.output - first_row),
        .output = call->output +
                  (image * layer->y.output + first_row) * layer->x.output * call->output_stride,
        .first_panel = plan->panel_count * part / plan->panel_parts,
        .end_panel = plan->panel_count * (part + 1) / plan->panel_parts,
    };
    elk_compute_band(call, &band, elk_stage_band(call, &band, scratch), scratch);
}
