/* Works out where each phase of a 3-D convolution reads and writes, and cuts it into products. */
#include "graph/operators/matrix/volume_plan.h"

#include <string.h>

#include "graph/operators/parallel.h"
#include "kernels/matrix/convolution.h"

enum { DEPTH, HEIGHT, WIDTH };

/* The most pixels in one product: enough to repay fetching its panel. */
enum { BLOCK_ROWS = 16 * ELK_ROW_MULTIPLE };

/* One phase along one axis. Its output j is at `first_output + j * output_step`, and tap k of that
 * reads input `origin + j * input_step + k * spacing`. */
typedef struct sweep {
    int64_t count, first_output, output_step, origin, input_step, taps, spacing;
} sweep;

typedef struct phase {
    sweep sweeps[ELK_VOLUME_AXES];
    size_t rows, runs, run_bytes, packed_offset, column_bytes;
    const uint32_t *run_offsets;
} phase;

typedef struct volume_plan {
    elk_volume_layer layer;
    phase *phases; /* those that have outputs */
    size_t phase_count;
    size_t before[ELK_VOLUME_AXES], padded[ELK_VOLUME_AXES];
    size_t padded_bytes; /* at the start of the shared scratch; 0 if there is no padding */
    bool has_gaps;       /* outputs that are in no phase, and so are only the bias */
    size_t block_rows, blocks, panels, block_cost;
} volume_plan;

static sweep sweep_of(const elk_volume_layer *layer, const elk_volume_phase *taps, int index)
{
    const elk_volume_axis *axis = &layer->axes[index];
    const int64_t count = (int64_t)taps->taps[index], stride = axis->stride;
    if (!layer->filter.is_transposed)
        return (sweep){axis->output, 0, 1, -axis->padding, stride, count, axis->dilation};

    const int64_t tap_step = (int64_t)layer->filter.tap_steps[index];
    const int64_t last_tap = (int64_t)taps->first_taps[index] + (count - 1) * tap_step;
    const int64_t reach = last_tap * axis->dilation - axis->padding;
    const int64_t first = (reach % stride + stride) % stride;
    return (sweep){.count = (axis->output - first + stride - 1) / stride,
                   .first_output = first,
                   .output_step = stride,
                   .origin = (first - reach) / stride,
                   .input_step = 1,
                   .taps = count,
                   .spacing = tap_step * axis->dilation / stride};
}

static int64_t span_of(const sweep *along)
{
    return (along->count - 1) * along->input_step + 1;
}

/* The input that a tap of the first output reads. A dilated tap that meets only padding is moved
 * next to the input, so that a large dilation needs no more padding than the input is long. */
static int64_t tap_position(const sweep *along, int64_t tap, int64_t input)
{
    const int64_t position = along->origin + tap * along->spacing;
    if (along->spacing == 1) return position;
    return elk_clamp_to(position, (elk_integer_range){-span_of(along), input});
}

static size_t input_pixel_bytes(const volume_plan *plan)
{
    return plan->layer.filter.inputs * sizeof(float);
}

static const char *pad_lines(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const volume_plan *plan = run->parameters;
    const elk_volume_axis *axes = plan->layer.axes;
    const size_t depth = (size_t)axes[DEPTH].input, height = (size_t)axes[HEIGHT].input;
    const size_t pixel = input_pixel_bytes(plan), line_bytes = plan->padded[WIDTH] * pixel;
    const size_t left = plan->before[WIDTH] * pixel, middle = (size_t)axes[WIDTH].input * pixel;
    for (size_t line = first; line < end; line++) {
        uint8_t *to = (uint8_t *)run->shared_scratch + line * line_bytes;
        const size_t slice = line / plan->padded[HEIGHT];
        /* These wrap around to large numbers in the padding before the input. */
        const size_t y = line % plan->padded[HEIGHT] - plan->before[HEIGHT];
        const size_t z = slice % plan->padded[DEPTH] - plan->before[DEPTH];
        if (y >= height || z >= depth || middle == 0) {
            memset(to, 0, line_bytes);
            continue;
        }
        const size_t from = ((slice / plan->padded[DEPTH] * depth + z) * height + y) * middle;
        memset(to, 0, left);
        memcpy(to + left, (const uint8_t *)run->inputs[plan->layer.input] + from, middle);
        memset(to + left + middle, 0, line_bytes - left - middle);
    }
    return NULL;
}

static const char *fill_with_biases(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const elk_volume_layer *layer = &((const volume_plan *)run->parameters)->layer;
    const float *biases = run->inputs[layer->biases];
    const size_t channels = layer->filter.outputs, count = (end - first) * channels;
    float *output = (float *)run->outputs[0] + first * channels;
    for (size_t c = 0; c < channels; c++)
        output[c] = elk_clamp_float(biases ? biases[c] : 0, layer->range.low, layer->range.high);
    for (size_t done = channels; done < count; done *= 2)
        memcpy(output + done, output, elk_min_size(done, count - done) * sizeof *output);
    return NULL;
}

/* The offsets of the windows and outputs of `count` pixels of a phase, from pixel `first`. */
static void locate_rows(const volume_plan *plan, const phase *part, size_t first, size_t count,
                        uint32_t *inputs, uint32_t *outputs)
{
    const sweep *across = &part->sweeps[WIDTH];
    const size_t input_pixel = input_pixel_bytes(plan);
    const size_t output_pixel = plan->layer.filter.outputs * sizeof(float);
    for (size_t done = 0; done < count;) {
        size_t rest = first + done, input = 0, output = 0;
        size_t input_stride = input_pixel, output_stride = output_pixel;
        for (int axis = ELK_VOLUME_AXES; axis-- > 0;) {
            const sweep *along = &part->sweeps[axis];
            const int64_t index = (int64_t)(rest % (size_t)along->count);
            rest /= (size_t)along->count;
            input += (size_t)(index * along->input_step) * input_stride;
            output += (size_t)(along->first_output + index * along->output_step) * output_stride;
            input_stride *= plan->padded[axis];
            output_stride *= (size_t)plan->layer.axes[axis].output;
        }
        input += rest * input_stride;
        output += rest * output_stride;
        const size_t in_line = (size_t)across->count - (first + done) % (size_t)across->count;
        for (size_t x = 0; x < in_line && done < count; x++, done++) {
            inputs[done] = (uint32_t)(input + x * (size_t)across->input_step * input_pixel);
            outputs[done] = (uint32_t)(output + x * (size_t)across->output_step * output_pixel);
        }
    }
}

static const uint8_t *packed_weights(const elk_run *run)
{
    const volume_plan *plan = run->parameters;
    if (plan->layer.packed) return plan->layer.packed;
    return (uint8_t *)run->shared_scratch + elk_round_up(plan->padded_bytes, ELK_ALIGNMENT);
}

/* An item is one panel, for one block of the pixels of one phase. */
static const char *multiply_blocks(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const volume_plan *plan = run->parameters;
    const elk_volume_filter *filter = &plan->layer.filter;
    uint32_t inputs[BLOCK_ROWS], outputs[BLOCK_ROWS];
    for (size_t item = first; item < end; item++) {
        const size_t column = item % plan->panels * filter->panel_columns;
        const phase *part = &plan->phases[item / plan->panels % plan->phase_count];
        const size_t row = item / plan->panels / plan->phase_count * plan->block_rows;
        if (row >= part->rows) continue;
        const elk_product product = {
            .input = plan->padded_bytes ? run->shared_scratch : run->inputs[plan->layer.input],
            .row_offsets = inputs,
            .run_offsets = part->run_offsets,
            .rows = elk_min_size(plan->block_rows, part->rows - row),
            .runs = part->runs,
            .run_bytes = part->run_bytes,
            .panel = packed_weights(run) + part->packed_offset + column * part->column_bytes,
            .columns = elk_min_size(filter->panel_columns, filter->outputs - column),
            .stage = {.real_low = plan->layer.range.low, .real_high = plan->layer.range.high},
            .output = (uint8_t *)run->outputs[0] + column * sizeof(float),
            .output_offsets = outputs,
        };
        if (item == first || column == 0)
            locate_rows(plan, part, row, product.rows, inputs, outputs);
        run->kernels->matrix.real.product(&product);
    }
    return NULL;
}

static elk_status run_volume(const elk_run *run)
{
    const volume_plan *plan = run->parameters;
    const elk_volume_layer *layer = &plan->layer;
    if (!layer->packed)
        elk_volume_filter_pack(&layer->filter, run->inputs[layer->weights],
                               run->inputs[layer->biases], (void *)packed_weights(run));
    if (plan->padded_bytes)
        ELK_TRY(elk_parallel_for(run, layer->batches * plan->padded[DEPTH] * plan->padded[HEIGHT],
                                 plan->padded[WIDTH] * layer->filter.inputs, pad_lines));
    if (plan->has_gaps) {
        size_t pixels = layer->batches;
        for (int axis = 0; axis < ELK_VOLUME_AXES; axis++)
            pixels *= (size_t)layer->axes[axis].output;
        ELK_TRY(elk_parallel_for(run, pixels, layer->filter.outputs, fill_with_biases));
    }
    return elk_parallel_for(run, plan->blocks * plan->phase_count * plan->panels, plan->block_cost,
                            multiply_blocks);
}

/* All of each phase but its runs' offsets. Returns how many pixels they have in all. */
static size_t describe_phases(volume_plan *plan)
{
    const elk_volume_layer *layer = &plan->layer;
    size_t offset = 0, rows = 0;
    for (size_t index = 0; index < layer->filter.phase_count; index++) {
        const elk_volume_phase taps = elk_volume_filter_phase(&layer->filter, index);
        phase *part = &plan->phases[plan->phase_count];
        *part = (phase){
            .rows = layer->batches, .packed_offset = offset, .column_bytes = taps.column_bytes};
        for (int axis = 0; axis < ELK_VOLUME_AXES; axis++) {
            part->sweeps[axis] = sweep_of(layer, &taps, axis);
            part->rows *= (size_t)part->sweeps[axis].count;
        }
        const size_t run_taps = part->sweeps[WIDTH].spacing == 1 ? taps.taps[WIDTH] : 1;
        part->runs = taps.taps[DEPTH] * taps.taps[HEIGHT] * taps.taps[WIDTH] / run_taps;
        part->run_bytes = run_taps * layer->filter.inputs * sizeof(float);
        offset += taps.bytes;
        rows += part->rows;
        plan->phase_count += part->rows > 0;
    }
    return rows;
}

static elk_status choose_padding(volume_plan *plan)
{
    const elk_volume_layer *layer = &plan->layer;
    double bytes = (double)layer->batches * (double)input_pixel_bytes(plan);
    bool pads = false;
    for (int axis = 0; axis < ELK_VOLUME_AXES; axis++) {
        const int64_t input = layer->axes[axis].input;
        int64_t low = 0, end = input;
        for (size_t index = 0; index < plan->phase_count; index++) {
            const sweep *along = &plan->phases[index].sweeps[axis];
            const int64_t first = tap_position(along, 0, input);
            const int64_t last = tap_position(along, along->taps - 1, input) + span_of(along);
            low = first < low ? first : low;
            end = last > end ? last : end;
        }
        plan->before[axis] = (size_t)-low;
        plan->padded[axis] = (size_t)(end - low);
        bytes *= (double)(end - low);
        pads |= end - low > input;
    }
    if (!pads) return ELK_OK;
    ELK_SUPPORT(bytes <= (double)ELK_MAX_CONVOLUTION_BYTES,
                "its padded input would take %.0f bytes, and the limit is %zu", bytes,
                ELK_MAX_CONVOLUTION_BYTES);
    plan->padded_bytes = (size_t)bytes;
    return ELK_OK;
}

static uint32_t run_offset(const volume_plan *plan, const phase *part, size_t run)
{
    size_t tap = run * (part->run_bytes / input_pixel_bytes(plan));
    size_t offset = 0, stride = input_pixel_bytes(plan);
    for (int axis = ELK_VOLUME_AXES; axis-- > 0;) {
        const sweep *along = &part->sweeps[axis];
        const int64_t position =
            tap_position(along, (int64_t)(tap % (size_t)along->taps), plan->layer.axes[axis].input);
        offset += (size_t)(position + (int64_t)plan->before[axis]) * stride;
        stride *= plan->padded[axis];
        tap /= (size_t)along->taps;
    }
    return (uint32_t)offset;
}

static elk_status set_run_offsets(elk_step *step, volume_plan *plan)
{
    const size_t *taps = plan->layer.filter.taps;
    uint32_t *offsets =
        elk_step_allocate(step, taps[DEPTH] * taps[HEIGHT] * taps[WIDTH], sizeof *offsets);
    if (!offsets) return elk_out_of_memory();
    for (phase *part = plan->phases; part < plan->phases + plan->phase_count; part++) {
        part->run_offsets = offsets;
        for (size_t run = 0; run < part->runs; run++) *offsets++ = run_offset(plan, part, run);
    }
    return ELK_OK;
}

static void cut_into_blocks(elk_step *step, volume_plan *plan)
{
    const elk_volume_filter *filter = &plan->layer.filter;
    size_t rows = 1;
    for (const phase *part = plan->phases; part < plan->phases + plan->phase_count; part++) {
        rows = elk_max_size(rows, part->rows);
        step->multiply_adds +=
            (uint64_t)part->rows * filter->outputs * (part->runs * part->run_bytes / sizeof(float));
    }
    plan->panels = elk_divide_up(filter->outputs, filter->panel_columns);
    const size_t blocks = elk_round_up(elk_divide_up(rows, BLOCK_ROWS), (size_t)step->threads);
    plan->block_rows = elk_round_up(elk_divide_up(rows, blocks), ELK_ROW_MULTIPLE);
    plan->blocks = elk_divide_up(rows, plan->block_rows);
    const size_t items = elk_max_size(plan->blocks * plan->phase_count * plan->panels, 1);
    plan->block_cost = (size_t)(step->multiply_adds / filter->lanes / items) + 1;
}

elk_status elk_volume_finish(elk_step *step, const elk_volume_layer *layer)
{
    phase *phases = elk_step_allocate(step, layer->filter.phase_count, sizeof *phases);
    if (!phases) return elk_out_of_memory();
    volume_plan plan = {.layer = *layer, .phases = phases};
    plan.has_gaps = describe_phases(&plan) * layer->filter.outputs < step->outputs[0]->count;
    ELK_TRY(choose_padding(&plan));
    ELK_TRY(set_run_offsets(step, &plan));
    cut_into_blocks(step, &plan);
    step->shared_scratch_bytes = elk_round_up(plan.padded_bytes, ELK_ALIGNMENT) +
                                 (layer->packed ? 0 : layer->filter.packed_bytes);
    step->other_work = step->shared_scratch_bytes;
    return elk_step_finish(step, run_volume, &plan, sizeof plan);
}
