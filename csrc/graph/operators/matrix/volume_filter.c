/* Lays out and packs the weights of a 3-D convolution. */
#include "graph/operators/matrix/volume_filter.h"

#include <string.h>

#include "kernels/matrix/convolution.h"

/* Every few rows read the whole of a panel, so it should stay in the second-level cache. */
enum { CACHED_PANEL_BYTES = 512 << 10 };

static size_t phases_along(const elk_volume_filter *filter, int axis)
{
    return elk_min_size(filter->taps[axis], filter->tap_steps[axis]);
}

elk_volume_phase elk_volume_filter_phase(const elk_volume_filter *filter, size_t index)
{
    elk_volume_phase phase;
    size_t steps = filter->inputs;
    for (int axis = 0; axis < ELK_VOLUME_AXES; axis++) {
        const size_t first = index % phases_along(filter, axis);
        index /= phases_along(filter, axis);
        phase.first_taps[axis] = first;
        phase.taps[axis] = (filter->taps[axis] - first - 1) / filter->tap_steps[axis] + 1;
        steps *= phase.taps[axis];
    }
    phase.column_bytes = (ELK_PANEL_STEPS + steps) * ELK_STEP_BYTES;
    phase.bytes = phase.column_bytes * elk_round_up(filter->outputs, filter->lanes);
    return phase;
}

elk_status elk_volume_filter_lay_out(elk_volume_filter *filter, const elk_kernels *kernels)
{
    const elk_panel_format *format = &kernels->matrix.real.format;
    uint64_t steps = filter->inputs;
    filter->phase_count = 1;
    for (int axis = 0; axis < ELK_VOLUME_AXES; axis++) {
        filter->phase_count *= phases_along(filter, axis);
        steps *= filter->taps[axis];
    }
    const uint64_t bytes = (steps + (uint64_t)ELK_PANEL_STEPS * filter->phase_count) *
                           ELK_STEP_BYTES * elk_round_up(filter->outputs, format->lanes);
    ELK_SUPPORT(bytes <= ELK_MAX_CONVOLUTION_BYTES,
                "its packed weights would take %llu bytes, and the limit is %zu",
                (unsigned long long)bytes, ELK_MAX_CONVOLUTION_BYTES);
    filter->packed_bytes = (size_t)bytes;
    filter->lanes = format->lanes;
    filter->panel_columns = format->vectors * format->lanes;
    const size_t column_bytes = elk_volume_filter_phase(filter, 0).column_bytes;
    if (format->vectors > 2 && column_bytes > CACHED_PANEL_BYTES / filter->panel_columns)
        filter->panel_columns = 2 * format->lanes;
    return ELK_OK;
}

/* The number in the file of a phase's tap. */
static size_t stored_tap(const elk_volume_filter *filter, const elk_volume_phase *phase, size_t tap)
{
    size_t number = 0, stride = 1;
    for (int axis = ELK_VOLUME_AXES; axis-- > 0;) {
        const size_t count = phase->taps[axis];
        const size_t own = filter->is_transposed ? count - 1 - tap % count : tap % count;
        number += (phase->first_taps[axis] + own * filter->tap_steps[axis]) * stride;
        stride *= filter->taps[axis];
        tap /= count;
    }
    return number;
}

/* Writes the steps of the panel whose first column is `first`. */
static void pack_steps(const elk_volume_filter *filter, const elk_volume_phase *phase,
                       const float *weights, size_t first, size_t columns, float *step)
{
    const size_t width = elk_round_up(columns, filter->lanes);
    const size_t inputs = filter->inputs, outputs = filter->outputs;
    for (size_t tap = 0; tap < phase->taps[0] * phase->taps[1] * phase->taps[2]; tap++) {
        const float *matrix = weights + stored_tap(filter, phase, tap) * inputs * outputs;
        for (size_t i = 0; i < inputs; i++, step += width) {
            if (filter->is_transposed)
                for (size_t c = 0; c < columns; c++) step[c] = matrix[(first + c) * inputs + i];
            else
                memcpy(step, matrix + i * outputs + first, columns * sizeof *step);
        }
    }
}

void elk_volume_filter_pack(const elk_volume_filter *filter, const float *weights,
                            const float *biases, void *packed)
{
    uint8_t *panels = memset(packed, 0, filter->packed_bytes);
    for (size_t index = 0; index < filter->phase_count; index++) {
        const elk_volume_phase phase = elk_volume_filter_phase(filter, index);
        for (size_t first = 0; first < filter->outputs; first += filter->panel_columns) {
            const size_t columns = elk_min_size(filter->panel_columns, filter->outputs - first);
            const size_t width = elk_round_up(columns, filter->lanes);
            float *panel = (float *)(panels + first * phase.column_bytes);
            if (biases)
                memcpy(panel + ELK_PANEL_BIASES * width, biases + first, columns * sizeof *panel);
            pack_steps(filter, &phase, weights, first, columns, panel + ELK_PANEL_STEPS * width);
        }
        panels += phase.bytes;
    }
}
