/* The depthwise kernels of every vector level, written over the primitives that the including file
 * has defined (see matrix_level.h). */
#ifndef ELK_KERNELS_VECTOR_MATRIX_DEPTHWISE_H
#define ELK_KERNELS_VECTOR_MATRIX_DEPTHWISE_H

enum {
    WIDTH = ELK_DEPTHWISE_VECTORS,
    STEP_TAPS = ELK_STEP_BYTES / WEIGHT_BYTES,
    LINE_STEPS = 4 / STEP_TAPS, /* in a line of three taps */
};

INLINE vector depthwise_weights(const elk_depthwise *d, size_t step, int v)
{
    return load(panel_vector(d->panel, WIDTH, ELK_PANEL_STEPS + step, v));
}

INLINE vector depthwise_biases(const elk_depthwise *d, int v)
{
    return load(panel_vector(d->panel, WIDTH, ELK_PANEL_BIASES, v));
}

INLINE vector add_taps(const elk_depthwise *d, vector sums, vector taps, vector weights,
                       bool has_offset)
{
    sums = add_products(sums, taps, weights);
    return has_offset ? add_products(sums, taps, splat_8((uint8_t)d->weight_offset)) : sums;
}

INLINE vector finish_depthwise(vector sums[WIDTH], const finisher *f, rescaling how)
{
    UNROLLED (v, WIDTH) sums[v] = rescale_vector(sums[v], f, v, how);
    return narrow(sums, &f->bounds, how == RECTIFIED);
}

INLINE void store_depthwise(uint8_t *output, vector sums[WIDTH], size_t count, const finisher *f)
{
    UNROLLED (v, WIDTH) sums[v] = pinned(sums[v]);
    const vector bytes = __builtin_expect(f->rescaling == RECTIFIED, true)
                             ? finish_depthwise(sums, f, RECTIFIED)
                         : f->rescaling == SIGNED ? finish_depthwise(sums, f, SIGNED)
                                                  : finish_depthwise(sums, f, UNUSUAL);
    store_part(output, bytes, 0, 1, count);
}

INLINE void convolve_any_taps(const elk_depthwise *d, const finisher *f, bool has_offset)
{
    for (size_t row = 0; row < d->rows; row++) {
        for (size_t at = d->first; at < d->length; at += d->period) {
            const uint8_t *input = d->input + row * d->input_stride + at;
            vector sums[WIDTH];
            UNROLLED (v, WIDTH) sums[v] = depthwise_biases(d, v);
            for (size_t step = 0; step < d->steps; step++) {
                vector taps[STEP_TAPS];
                UNROLLED (t, STEP_TAPS)
                    taps[t] = load(input + d->tap_offsets[step * STEP_TAPS + t]);
                UNROLLED (v, WIDTH)
                    sums[v] = add_taps(d, sums[v], interleave(taps, v),
                                       depthwise_weights(d, step, v), has_offset);
            }
            store_depthwise(d->output + row * d->output_stride + at, sums,
                            elk_min_size(d->columns, d->length - at), f);
        }
    }
}

static void depthwise_quantized(const elk_depthwise *shared)
{
    const elk_depthwise d = *shared;
    finisher f;
    prepare_finisher(d.panel, WIDTH, &d.stage, &f);
    if (WEIGHT_BYTES == 1 && d.weight_offset)
        convolve_any_taps(&d, &f, true);
    else
        convolve_any_taps(&d, &f, false);
}

/* What stays the same all the way down the columns of a 3 by 3 layer. */
typedef struct roller {
    const elk_depthwise *d;
    size_t tap_offsets[3], line_bytes;
    vector biases[WIDTH], weights[3][LINE_STEPS][WIDTH];
    bool has_offset;
} roller;

typedef struct line {
    vector taps[4];
} line;

INLINE line load_line(const roller *r, const uint8_t *input)
{
    line l;
    UNROLLED (t, 3) l.taps[t] = load(input + r->tap_offsets[t]);
    l.taps[3] = l.taps[2];
    return l;
}

/* Adds vector `v` of a line of input, as line `number` of a window. */
INLINE vector add_line(const roller *r, vector sums, const line *l, int number, int v)
{
    UNROLLED (s, LINE_STEPS) {
        const vector taps = interleave(&l->taps[s * STEP_TAPS], v);
        sums = s == 0 ? add_taps(r->d, sums, taps, r->weights[number][s][v], r->has_offset)
                      : add_first_products(sums, taps, r->weights[number][s][v]);
    }
    return sums;
}

/* Each line is loaded and interleaved once, and added to all the windows that hold it: it ends
 * one, starts another, and with a stride of 1 is the middle of a third. */
INLINE void roll_column(const roller *r, size_t at, size_t stride, const finisher *f)
{
    const elk_depthwise *d = r->d;
    const size_t count = elk_min_size(d->columns, d->length - at);
    const uint8_t *input = d->input + at;
    uint8_t *output = d->output + at;
    vector one_line[WIDTH], two_lines[WIDTH], sums[WIDTH];
    line l = load_line(r, input);
    UNROLLED (v, WIDTH) one_line[v] = add_line(r, r->biases[v], &l, 0, v);
    if (stride == 1) {
        l = load_line(r, input += r->line_bytes);
        UNROLLED (v, WIDTH) {
            two_lines[v] = add_line(r, one_line[v], &l, 1, v);
            one_line[v] = add_line(r, r->biases[v], &l, 0, v);
        }
    }
    for (size_t rows = d->rows; rows > 0; rows--, output += d->output_stride) {
        if (stride == 2) {
            l = load_line(r, input += r->line_bytes);
            UNROLLED (v, WIDTH) two_lines[v] = add_line(r, one_line[v], &l, 1, v);
        }
        l = load_line(r, input += r->line_bytes);
        UNROLLED (v, WIDTH) {
            sums[v] = add_line(r, two_lines[v], &l, 2, v);
            if (stride == 1) two_lines[v] = add_line(r, one_line[v], &l, 1, v);
            one_line[v] = add_line(r, r->biases[v], &l, 0, v);
        }
        store_depthwise(output, sums, count, f);
    }
}

INLINE void roll_columns(const elk_depthwise *shared, size_t stride, bool has_offset)
{
    const elk_depthwise d = *shared;
    finisher f;
    prepare_finisher(d.panel, WIDTH, &d.stage, &f);
    roller r;
    r.d = &d;
    r.line_bytes = d.input_stride / stride;
    r.has_offset = has_offset;
    UNROLLED (t, 3) r.tap_offsets[t] = d.tap_offsets[t];
    UNROLLED (v, WIDTH) {
        r.biases[v] = depthwise_biases(&d, v);
        UNROLLED (s, 3 * LINE_STEPS)
            r.weights[s / LINE_STEPS][s % LINE_STEPS][v] = depthwise_weights(&d, (size_t)s, v);
    }
    for (size_t at = d.first; at < d.length; at += d.period) roll_column(&r, at, stride, &f);
}

static void depthwise_3x3(const elk_depthwise *d, size_t stride)
{
    const bool has_offset = WEIGHT_BYTES == 1 && d->weight_offset;
    if (stride == 1 && has_offset)
        roll_columns(d, 1, true);
    else if (stride == 1)
        roll_columns(d, 1, false);
    else if (has_offset)
        roll_columns(d, 2, true);
    else
        roll_columns(d, 2, false);
}

INLINE void depthwise_real(const elk_depthwise *shared)
{
    const elk_depthwise d = *shared;
    for (size_t row = 0; row < d.rows; row++) {
        for (size_t at = d.first; at < d.length; at += d.period) {
            const uint8_t *input = d.input + row * d.input_stride + at * sizeof(float);
            vector sums[WIDTH];
            UNROLLED (v, WIDTH) sums[v] = depthwise_biases(&d, v);
            for (size_t tap = 0; tap < d.steps; tap++) {
                UNROLLED (v, WIDTH)
                    sums[v] = add_real_products(sums[v],
                                                load(input + d.tap_offsets[tap] + v * VECTOR_BYTES),
                                                depthwise_weights(&d, tap, v));
            }
            uint8_t *output = d.output + row * d.output_stride + at * sizeof(float);
            const size_t bytes = elk_min_size(d.columns, d.length - at) * sizeof(float);
            UNROLLED (v, WIDTH) {
                const size_t first = (size_t)v * VECTOR_BYTES;
                if (first < bytes)
                    store_part(output + first, clamp_real(sums[v], &d.stage), 0, 1,
                               elk_min_size(bytes - first, VECTOR_BYTES));
            }
        }
    }
}

#endif
