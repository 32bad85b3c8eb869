/* Rearranges a layer's weights into panels. */
#include "kernels/convolution_parts.h"

#include <string.h>

/* Any would do, and every level is quick with this one. */
enum { EXPONENT_OF_ZERO = -1 };

/* One column of a panel, as it is written. */
typedef struct column {
    uint8_t *step;       /* its first weight in the current step */
    size_t step_bytes;   /* of the whole panel */
    size_t weight_pitch; /* bytes between its weights within a step */
    uint32_t sum;        /* of its integer weights */
} column;

static inline int32_t centered_weight(const elk_convolution *plan, const uint8_t *weight)
{
    const int32_t value = plan->layer.dtype == ELK_INT8 ? (int8_t)*weight : *weight;
    return (value - plan->layer.weight_zero_point) * plan->weight_sign;
}

/* Writes `count` weights that are `stride` apart, then zeros to the end of a step. Inlined for each
 * `weight_bytes`, because this is most of the time that a model takes to load. */
__attribute__((always_inline)) static inline void pack_run(const elk_convolution *plan,
                                                           const uint8_t *restrict weights,
                                                           size_t count, size_t stride,
                                                           size_t weight_bytes, column *out)
{
    const size_t step_weights = ELK_STEP_BYTES / weight_bytes;
    column c = *out;
    for (size_t first = 0; first < count; first += step_weights, c.step += c.step_bytes) {
        uint8_t *restrict step = c.step;
        for (size_t i = 0; i < step_weights; i++) {
            const size_t k = first + i;
            if (weight_bytes == sizeof(float)) {
                memcpy(step, weights + k * stride * sizeof(float), sizeof(float));
                continue;
            }
            const int16_t weight = k < count ? centered_weight(plan, weights + k * stride) : 0;
            c.sum += (uint32_t)weight;
            if (weight_bytes == 1)
                step[i] = (uint8_t)(weight - plan->weight_offset);
            else
                memcpy(step + i * c.weight_pitch, &weight, sizeof weight);
        }
    }
    *out = c;
}

static void pack_weights(const elk_convolution *shared_plan, const elk_filter *filter,
                         size_t channel, column *out)
{
    const elk_convolution plan = *shared_plan; /* which the stores are then known not to change */
    const size_t inputs = plan.layer.input_channels / plan.layer.groups;
    const size_t count = plan.run_taps * inputs;
    const size_t stride = inputs > 1 ? filter->input_stride : filter->tap_stride;
    for (size_t run = 0; run < plan.runs; run++) {
        const size_t first =
            channel * filter->output_stride + run * plan.run_taps * filter->tap_stride;
        const uint8_t *weights = (const uint8_t *)filter->weights + first * plan.element_bytes;
        switch (plan.routines.format.weight_bytes) {
        case 1: pack_run(&plan, weights, count, stride, 1, out); break;
        case 2: pack_run(&plan, weights, count, stride, 2, out); break;
        default: pack_run(&plan, weights, count, stride, 4, out); break;
        }
    }
}

/* Packs output `channel` as lane `position` of a panel of `width` lanes. */
static void pack_column(const elk_convolution *plan, const elk_filter *filter, size_t channel,
                        uint8_t *panel, size_t width, size_t position)
{
    const elk_panel_format *format = &plan->routines.format;
    const size_t lane = position % format->lanes;
    column c = {
        .step = panel + (ELK_PANEL_STEPS * width + position - lane) * ELK_STEP_BYTES +
                lane * (format->planar ? format->weight_bytes : ELK_STEP_BYTES),
        .step_bytes = width * ELK_STEP_BYTES,
        .weight_pitch = format->weight_bytes * (format->planar ? format->lanes : 1),
    };
    pack_weights(plan, filter, channel, &c);

    uint32_t header[ELK_PANEL_STEPS] = {0};
    if (filter->biases)
        memcpy(&header[ELK_PANEL_BIASES],
               (const uint8_t *)filter->biases + channel * ELK_STEP_BYTES, ELK_STEP_BYTES);
    if (filter->multipliers) {
        /* Only widening takes the zero point out of the input. */
        if (!plan->is_widened) header[ELK_PANEL_BIASES] -= (uint32_t)plan->staged_zero * c.sum;
        const elk_multiplier multiplier = filter->multipliers[channel];
        header[ELK_PANEL_MANTISSAS] = (uint32_t)multiplier.mantissa;
        header[ELK_PANEL_EXPONENTS] =
            (uint32_t)(multiplier.mantissa ? multiplier.exponent : EXPONENT_OF_ZERO);
    }
    for (size_t part = 0; part < ELK_PANEL_STEPS; part++)
        memcpy(panel + (part * width + position) * ELK_STEP_BYTES, &header[part], ELK_STEP_BYTES);
}

static size_t depthwise_position(const elk_convolution *plan, size_t element)
{
    const elk_panel_format *format = &plan->routines.format;
    if (format->planar || plan->layer.dtype == ELK_FLOAT32) return element;
    return element / 4 % 4 * format->lanes + element / 16 * 4 + element % 4;
}

static void clear_panel(const elk_convolution *plan, uint8_t *panel, size_t width)
{
    memset(panel, 0, width * plan->column_bytes);
    int32_t *exponents = (int32_t *)panel + ELK_PANEL_EXPONENTS * width;
    for (size_t i = 0; i < width; i++) exponents[i] = EXPONENT_OF_ZERO;
}

void elk_convolution_pack(const elk_convolution *plan, const elk_filter *filter, uint8_t *packed)
{
    for (size_t index = 0; index < plan->panel_count; index++) {
        const elk_panel_place place = elk_convolution_panel(plan, index);
        const size_t width = plan->is_depthwise
                                 ? plan->panel_columns
                                 : elk_round_up(place.columns, plan->routines.format.lanes);
        if (place.columns < width) clear_panel(plan, packed + place.offset, width);
        for (size_t i = 0; i < place.columns; i++) {
            const size_t channel = place.group * plan->group_columns + place.first + i;
            pack_column(plan, filter, channel % plan->layer.output_channels, packed + place.offset,
                        width, plan->is_depthwise ? depthwise_position(plan, i) : i);
        }
    }
}
