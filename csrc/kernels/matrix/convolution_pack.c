/* Rearranges a layer's weights into panels. */
#include "kernels/matrix/convolution_parts.h"

#include <string.h>

/* The exponent of a multiplier of 0. Any is right, and this one takes each level's fast path. */
enum { EXPONENT_OF_ZERO = -1 };

enum { HALF_STEP = ELK_STEP_BYTES / 2 };

typedef struct packing {
    elk_convolution_layer layer;
    elk_weight_layout layout;
} packing;

/* One column of a panel, as it is written. */
typedef struct column {
    uint8_t *step;      /* its first weight in the current step */
    size_t step_bytes;  /* of the whole panel */
    size_t second_half; /* bytes from the first half of its weights in a step to the second */
    uint32_t sum;       /* of its integer weights */
} column;

/* Weights are converted this many at a time, in loops that the compiler vectorises: packing is most
 * of the time that a model takes to load. */
enum { CHUNK = 256 };

static void append_steps(column *c, const void *values, size_t steps)
{
    uint8_t *step = c->step;
    const size_t step_bytes = c->step_bytes, gap = c->second_half;
    for (const uint8_t *value = values; steps > 0;
         steps--, step += step_bytes, value += ELK_STEP_BYTES) {
        if (gap == HALF_STEP) {
            memcpy(step, value, ELK_STEP_BYTES);
        } else {
            memcpy(step, value, HALF_STEP);
            memcpy(step + gap, value + HALF_STEP, HALF_STEP);
        }
    }
    c->step = step;
}

/* Appends up to CHUNK weights that are `stride` apart, and zeros to the end of a step. */
static void append_integers(const packing *p, const uint8_t *weights, size_t count, size_t stride,
                            column *c)
{
    const uint8_t flip = p->layer.dtype == ELK_INT8 ? 0x80 : 0;
    const int16_t zero = (int16_t)(p->layer.weight_zero_point + flip),
                  sign = (int16_t)p->layout.weight_sign;
    int16_t centered[CHUNK + ELK_STEP_BYTES];
    int32_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        centered[i] = (int16_t)(((weights[i * stride] ^ flip) - zero) * sign);
        sum += centered[i];
    }
    c->sum += (uint32_t)sum;
    memset(centered + count, 0, ELK_STEP_BYTES * sizeof *centered);
    if (p->layout.routines.format.weight_bytes == sizeof *centered) {
        append_steps(c, centered, elk_divide_up(count * sizeof *centered, ELK_STEP_BYTES));
        return;
    }
    uint8_t bytes[CHUNK];
    const size_t padded = elk_round_up(count, ELK_STEP_BYTES);
    for (size_t i = 0; i < padded; i++) bytes[i] = (uint8_t)(centered[i] - p->layout.weight_offset);
    /* What pads a product's step may be another thread's memory, so it must not count at all. A
     * depthwise kernel applies the offset to every tap, so there the two cancel. */
    if (!p->layout.is_depthwise)
        for (size_t i = count; i < padded; i++) bytes[i] = 0;
    append_steps(c, bytes, padded / ELK_STEP_BYTES);
}

/* The commonest case, where converting a weight comes to flipping its top bit or not. Returns how
 * many it took, which is whole steps. */
static size_t append_adjacent_bytes(const packing *p, const uint8_t *weights, size_t count,
                                    column *c)
{
    const uint8_t flip = p->layer.dtype == ELK_INT8 ? 0x80 : 0;
    const uint32_t to_signed = flip ? 0 : UINT32_C(0x80808080);
    const size_t taken = count - count % ELK_STEP_BYTES, step_bytes = c->step_bytes;
    for (size_t first = 0; first < taken; first += CHUNK) {
        uint16_t sum = 0;
        for (size_t i = first; i < elk_min_size(first + CHUNK, taken); i++)
            sum += (uint8_t)(weights[i] ^ flip);
        c->sum += sum;
    }
    c->sum -= (uint32_t)taken * (uint32_t)(p->layer.weight_zero_point + flip);
    uint8_t *step = c->step;
#pragma GCC unroll 4
    for (size_t i = 0; i < taken; i += ELK_STEP_BYTES, step += step_bytes) {
        uint32_t four;
        memcpy(&four, weights + i, sizeof four);
        four ^= to_signed;
        memcpy(step, &four, sizeof four);
    }
    c->step = step;
    return taken;
}

static void pack_weights(const packing *p, const elk_filter *filter, size_t channel, column *c)
{
    const size_t inputs = p->layout.is_depthwise ? 1 : p->layer.input_channels / p->layer.groups;
    const size_t count = p->layout.run_taps * inputs;
    const size_t stride = inputs > 1 ? filter->input_stride : filter->tap_stride;
    for (size_t run = 0; run < p->layout.runs; run++) {
        const size_t first =
            channel * filter->output_stride + run * p->layout.run_taps * filter->tap_stride;
        if (p->layer.dtype == ELK_FLOAT32) {
            for (size_t i = 0; i < count; i++)
                append_steps(c, (const float *)filter->weights + first + i * stride, 1);
            continue;
        }
        const uint8_t *weights = (const uint8_t *)filter->weights + first;
        const bool is_quick = p->layout.routines.format.weight_bytes == 1 && stride == 1 &&
                              p->layout.weight_sign == 1;
        for (size_t i = is_quick ? append_adjacent_bytes(p, weights, count, c) : 0; i < count;
             i += CHUNK)
            append_integers(p, weights + i * stride, elk_min_size(CHUNK, count - i), stride, c);
    }
}

/* Packs output `channel` as lane `position` of a panel of `width` lanes. */
static void pack_column(const packing *p, const elk_filter *filter, size_t channel, uint8_t *panel,
                        size_t width, size_t position)
{
    const elk_panel_format *format = &p->layout.routines.format;
    const size_t lane = position % format->lanes;
    const bool is_split = format->planar && format->weight_bytes == HALF_STEP;
    column c = {
        .step = panel + (ELK_PANEL_STEPS * width + position - lane) * ELK_STEP_BYTES +
                lane * (is_split ? HALF_STEP : ELK_STEP_BYTES),
        .step_bytes = width * ELK_STEP_BYTES,
        .second_half = HALF_STEP * (is_split ? format->lanes : 1),
    };
    pack_weights(p, filter, channel, &c);

    uint32_t header[ELK_PANEL_STEPS] = {0};
    if (filter->biases)
        memcpy(&header[ELK_PANEL_BIASES],
               (const uint8_t *)filter->biases + channel * ELK_STEP_BYTES, ELK_STEP_BYTES);
    if (filter->multipliers) {
        /* Only widening takes the zero point out of the input. */
        if (!p->layout.is_widened)
            header[ELK_PANEL_BIASES] -= (uint32_t)p->layout.staged_zero * c.sum;
        const elk_multiplier multiplier = filter->multipliers[channel];
        header[ELK_PANEL_MANTISSAS] = (uint32_t)multiplier.mantissa;
        header[ELK_PANEL_EXPONENTS] =
            (uint32_t)(multiplier.mantissa ? multiplier.exponent : EXPONENT_OF_ZERO);
    }
    for (size_t part = 0; part < ELK_PANEL_STEPS; part++)
        memcpy(panel + (part * width + position) * ELK_STEP_BYTES, &header[part], ELK_STEP_BYTES);
}

static size_t depthwise_position(const packing *p, size_t element)
{
    const elk_panel_format *format = &p->layout.routines.format;
    if (format->planar || p->layer.dtype == ELK_FLOAT32) return element;
    return element / 4 % 4 * format->lanes + element / 16 * 4 + element % 4;
}

static void clear_panel(const packing *p, uint8_t *panel, size_t width)
{
    memset(panel, 0, width * p->layout.column_bytes);
    int32_t *exponents = (int32_t *)panel + ELK_PANEL_EXPONENTS * width;
    for (size_t i = 0; i < width; i++) exponents[i] = EXPONENT_OF_ZERO;
}

void elk_convolution_pack(const elk_convolution_layer *layer, const elk_weight_layout *layout,
                          const elk_filter *filter, uint8_t *packed)
{
    const packing *p = &(const packing){*layer, *layout};
    for (size_t index = 0; index < p->layout.panel_count; index++) {
        const elk_panel_place place = elk_convolution_panel(&p->layout, index);
        const size_t width = p->layout.is_depthwise
                                 ? p->layout.panel_columns
                                 : elk_round_up(place.columns, p->layout.routines.format.lanes);
        if (place.columns < width) clear_panel(p, packed + place.offset, width);
        for (size_t i = 0; i < place.columns; i++) {
            const size_t channel = place.group * p->layout.group_columns + place.first + i;
            pack_column(p, filter, channel % p->layer.output_channels, packed + place.offset, width,
                        p->layout.is_depthwise ? depthwise_position(p, i) : i);
        }
    }
}
