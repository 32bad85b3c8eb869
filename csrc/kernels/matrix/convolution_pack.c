/* Rearranges a layer's weights into panels. */
#include "kernels/matrix/convolution_parts.h"

#include <string.h>

/* The exponent of a multiplier of 0. Any is right, and this one takes each level's fast path. */
enum { EXPONENT_OF_ZERO = -1 };

typedef struct packing {
    elk_convolution_layer layer;
    elk_weight_layout layout;
    elk_filter filter;
    size_t weight_bytes;        /* as the filter has them */
    size_t run_weights, stride; /* of one column's run, and the elements from one to the next */
} packing;

/* One column of a panel, as it is written. */
typedef struct column {
    uint8_t *step;      /* its first weight in the current step */
    size_t step_stride; /* bytes from one step to the next */
    size_t second_half; /* bytes from the first half of its weights in a step to the second */
    uint32_t sum;       /* of its integer weights */
} column;

/* Weights are converted this many at a time, in loops that the compiler vectorises: packing is most
 * of the time that a model takes to load. */
enum { CHUNK = 256 };

/* `size`, the bytes of a column's step, is a constant. */
static inline void append_steps(column *c, const void *values, size_t steps, size_t size)
{
    uint8_t *step = c->step;
    const size_t stride = c->step_stride, gap = c->second_half, half = size / 2;
    for (const uint8_t *value = values; steps > 0; steps--, step += stride, value += size) {
        if (gap == half) {
            memcpy(step, value, size);
        } else {
            memcpy(step, value, half);
            memcpy(step + gap, value + half, half);
        }
    }
    c->step = step;
}

/* Appends up to CHUNK 8-bit weights that are `stride` apart, and zeros to the end of a step.
 * Inlined, its loops are not vectorised. */
__attribute__((noinline)) static void append_bytes(const packing *p, const uint8_t *weights,
                                                   size_t count, size_t stride, column *c)
{
    const elk_panel_format *format = &p->layout.routines.format;
    const uint8_t flip = p->layout.weight_dtype == ELK_INT8 ? 0x80 : 0;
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
    if (format->weight_bytes == sizeof(int32_t)) {
        for (size_t i = 0; i < count; i++)
            append_steps(c, &(int32_t){centered[i]}, 1, ELK_STEP_BYTES);
        return;
    }
    if (format->weight_bytes == sizeof *centered && !format->is_compact) {
        append_steps(c, centered, elk_divide_up(count, 2), ELK_STEP_BYTES);
        return;
    }
    uint8_t bytes[CHUNK];
    const size_t padded = elk_round_up(count, ELK_STEP_BYTES);
    for (size_t i = 0; i < padded; i++) bytes[i] = (uint8_t)(centered[i] - p->layout.weight_offset);
    /* What pads a product's step may be another thread's memory, so it must not count at all. A
     * depthwise kernel applies the offset to every tap, so there the two cancel. */
    if (!p->layout.is_depthwise)
        for (size_t i = count; i < padded; i++) bytes[i] = 0;
    if (format->is_compact)
        append_steps(c, bytes, elk_divide_up(count, 2), ELK_STEP_BYTES / 2);
    else
        append_steps(c, bytes, padded / ELK_STEP_BYTES, ELK_STEP_BYTES);
}

/* These keep their zero point, without which they might not fit. */
static void append_words(const packing *p, const int16_t *weights, size_t count, size_t stride,
                         column *c)
{
    const int16_t zero = (int16_t)p->layer.weight_zero_point;
    for (size_t i = 0; i < count; i += 2, c->step += c->step_stride) {
        memcpy(c->step, &weights[i * stride], sizeof zero);
        memcpy(c->step + c->second_half, i + 1 < count ? &weights[(i + 1) * stride] : &zero,
               sizeof zero);
    }
}

/* Of adjacent 8-bit weights, less their zero point. */
static uint32_t sum_bytes(const packing *p, const uint8_t *weights, size_t count)
{
    const uint8_t flip = p->layout.weight_dtype == ELK_INT8 ? 0x80 : 0;
    uint32_t total = 0;
    for (size_t first = 0; first < count; first += CHUNK) {
        uint16_t sum = 0;
        for (size_t i = first; i < elk_min_size(first + CHUNK, count); i++)
            sum += (uint8_t)(weights[i] ^ flip);
        total += sum;
    }
    return total - (uint32_t)count * (uint32_t)(p->layer.weight_zero_point + flip);
}

static packing begin_packing(const elk_convolution_layer *layer, const elk_weight_layout *layout,
                             const elk_filter *filter)
{
    const size_t inputs = layout->is_depthwise ? 1 : layer->input_channels / layer->groups;
    return (packing){
        .layer = *layer,
        .layout = *layout,
        .filter = *filter,
        .weight_bytes = elk_element_bytes(layout->weight_dtype),
        .run_weights = layout->run_taps * inputs,
        .stride = inputs > 1 ? filter->input_stride : filter->tap_stride,
    };
}

static const uint8_t *run_start(const packing *p, size_t channel, size_t run)
{
    const size_t first =
        channel * p->filter.output_stride + run * p->layout.run_taps * p->filter.tap_stride;
    return (const uint8_t *)p->filter.weights + first * p->weight_bytes;
}

/* Packs the weights of each run from number `first` on, as lane `position` of a panel of `width`
 * lanes. Returns their sum. */
static uint32_t pack_column(const packing *p, size_t channel, size_t first, uint8_t *panel,
                            size_t width, size_t position)
{
    const elk_panel_format *format = &p->layout.routines.format;
    const size_t lane = position % format->lanes, size = elk_column_step_bytes(format);
    const bool is_split = format->planar && format->weight_bytes == 2;
    column c = {
        .step = panel + ELK_PANEL_STEPS * width * ELK_STEP_BYTES + (position - lane) * size +
                lane * (is_split ? size / 2 : size),
        .step_stride = width * size,
        .second_half = size / 2 * (is_split ? format->lanes : 1),
    };
    const size_t count = p->run_weights - first, stride = p->stride;
    for (size_t run = 0; run < p->layout.runs; run++) {
        const uint8_t *weights = run_start(p, channel, run) + first * p->weight_bytes;
        c.step += first * format->weight_bytes / ELK_STEP_BYTES * c.step_stride;
        if (p->layout.weight_dtype == ELK_FLOAT32) {
            for (size_t i = 0; i < count; i++)
                append_steps(&c, (const float *)weights + i * stride, 1, ELK_STEP_BYTES);
        } else if (p->layout.weight_dtype == ELK_INT16) {
            append_words(p, (const int16_t *)weights, count, stride, &c);
        } else {
            for (size_t i = 0; i < count; i += CHUNK)
                append_bytes(p, weights + i * stride, elk_min_size(CHUNK, count - i), stride, &c);
        }
    }
    return c.sum;
}

/* Float weights whose outputs are adjacent are steps already. */
static void copy_steps(const packing *p, size_t channel, size_t columns, uint8_t *steps,
                       size_t width)
{
    for (size_t run = 0; run < p->layout.runs; run++) {
        const float *weights = (const float *)run_start(p, channel, run);
        for (size_t i = 0; i < p->run_weights; i++, steps += width * sizeof(float))
            memcpy(steps, weights + i * p->stride, columns * sizeof(float));
    }
}

/* Packs the start of each run for all of a panel's columns at once, if the weights allow that.
 * Returns the number of weights in such a start. */
static size_t pack_across(const packing *p, size_t channel, size_t columns, uint8_t *panel,
                          size_t width)
{
    const elk_matrix_routines *routines = &p->layout.routines;
    uint8_t *steps = panel + ELK_PANEL_STEPS * width * ELK_STEP_BYTES;
    if (p->layout.is_depthwise) return 0;
    if (p->layout.weight_dtype == ELK_FLOAT32 && p->filter.output_stride == 1) {
        copy_steps(p, channel, columns, steps, width);
        return p->run_weights;
    }
    const size_t size = elk_column_step_bytes(&routines->format), lanes = routines->format.lanes;
    const bool is_widened =
        p->weight_bytes == 1 && routines->format.weight_bytes == 2 && !routines->format.is_compact;
    elk_weight_rows rows = {
        .row_stride = p->filter.output_stride * p->weight_bytes,
        .bytes = p->run_weights * p->weight_bytes / ELK_PACKED_PIECE * ELK_PACKED_PIECE,
        .flip = p->layout.weight_dtype == ELK_UINT8 ? 0x80 : 0,
        .step_stride = width * size,
    };
    if (!routines->pack_rows || p->stride != 1 || is_widened || rows.bytes == 0) return 0;
    for (size_t first = 0; first < columns; first += lanes) {
        rows.count = elk_min_size(lanes, columns - first);
        for (size_t run = 0; run < p->layout.runs; run++) {
            rows.rows = run_start(p, channel + first, run);
            rows.steps = steps + run * p->layout.run_steps * rows.step_stride + first * size;
            routines->pack_rows(&rows);
        }
    }
    return rows.bytes / p->weight_bytes;
}

/* Whether the kernels multiply inputs that still have their zero point. */
static bool needs_sums(const packing *p)
{
    return p->weight_bytes == 1 && p->layer.arithmetic != ELK_WIDE &&
           (p->layout.is_depthwise || p->layout.routines.format.weight_bytes == 1);
}

static int64_t integer_bias(const elk_filter *filter, size_t channel)
{
    if (!filter->biases) return 0;
    if (filter->has_long_biases) return ((const int64_t *)filter->biases)[channel];
    return ((const int32_t *)filter->biases)[channel];
}

/* `sum` is that of the channel's weights, if the layer needs it. */
static void make_header(const packing *p, size_t channel, uint32_t sum,
                        uint32_t header[ELK_PANEL_STEPS])
{
    const elk_filter *filter = &p->filter;
    if (p->layer.dtype == ELK_FLOAT32) {
        if (filter->biases)
            memcpy(&header[ELK_PANEL_BIASES], (const float *)filter->biases + channel,
                   sizeof(float));
        if (!elk_is_hybrid(&p->layer)) return;
        memcpy(&header[ELK_PANEL_SCALES], &filter->scales[channel], sizeof(float));
        header[ELK_PANEL_WEIGHT_SUMS] = sum;
        return;
    }
    const uint64_t bias = (uint64_t)integer_bias(filter, channel);
    header[ELK_PANEL_BIASES] = (uint32_t)bias;
    if (needs_sums(p)) header[ELK_PANEL_BIASES] -= (uint32_t)p->layout.staged_zero * sum;
    if (!filter->multipliers) return;
    const elk_multiplier multiplier = filter->multipliers[channel];
    if (p->layer.arithmetic == ELK_WIDE && p->layer.rule == ELK_RESCALE_64) {
        header[ELK_PANEL_HIGH_BIASES] = (uint32_t)(bias >> 32);
        header[ELK_PANEL_SHORT_MULTIPLIERS] = elk_shorten_multiplier(multiplier);
    } else {
        header[ELK_PANEL_MANTISSAS] = (uint32_t)multiplier.mantissa;
        header[ELK_PANEL_EXPONENTS] =
            (uint32_t)(multiplier.mantissa ? multiplier.exponent : EXPONENT_OF_ZERO);
    }
}

static size_t depthwise_position(const packing *p, size_t element)
{
    const elk_panel_format *format = &p->layout.routines.format;
    if (format->planar || format->weight_bytes == ELK_STEP_BYTES) return element;
    return element / 4 % 4 * format->lanes + element / 16 * 4 + element % 4;
}

static void clear_panel(const packing *p, uint8_t *panel, size_t width)
{
    memset(panel, 0, width * p->layout.column_bytes);
    int32_t *exponents = (int32_t *)panel + ELK_PANEL_EXPONENTS * width;
    for (size_t i = 0; i < width; i++) exponents[i] = EXPONENT_OF_ZERO;
}

static void pack_panel(const packing *p, elk_panel_place place, uint8_t *panel)
{
    const size_t width = p->layout.is_depthwise
                             ? p->layout.panel_columns
                             : elk_round_up(place.columns, p->layout.routines.format.lanes);
    const size_t first = place.group * p->layout.group_columns + place.first;
    if (place.columns < width) clear_panel(p, panel, width);
    const size_t done = p->layer.borrows_weights
                            ? p->run_weights
                            : pack_across(p, first, place.columns, panel, width);
    for (size_t i = 0; i < place.columns; i++) {
        const size_t channel = (first + i) % p->layer.output_channels;
        const size_t position = p->layout.is_depthwise ? depthwise_position(p, i) : i;
        uint32_t sum = 0, header[ELK_PANEL_STEPS] = {0};
        for (size_t run = 0; done > 0 && needs_sums(p) && run < p->layout.runs; run++)
            sum += sum_bytes(p, run_start(p, channel, run), done);
        if (done < p->run_weights) sum += pack_column(p, channel, done, panel, width, position);
        make_header(p, channel, sum, header);
        for (size_t part = 0; part < ELK_PANEL_STEPS; part++)
            memcpy(panel + (part * width + position) * ELK_STEP_BYTES, &header[part],
                   ELK_STEP_BYTES);
    }
}

void elk_convolution_pack(const elk_convolution_layer *layer, const elk_weight_layout *layout,
                          const elk_filter *filter, uint8_t *packed)
{
    const packing p = begin_packing(layer, layout, filter);
    for (size_t index = 0; index < layout->panel_count; index++) {
        const elk_panel_place place = elk_convolution_panel(layout, index);
        pack_panel(&p, place, packed + place.offset);
    }
}
