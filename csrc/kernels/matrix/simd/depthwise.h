/* The depthwise kernels of every vector level, written over the primitives that the including file
 * has defined (see level.h). */
#ifndef ELK_KERNELS_MATRIX_SIMD_DEPTHWISE_H
#define ELK_KERNELS_MATRIX_SIMD_DEPTHWISE_H

enum {
    WIDTH = ELK_DEPTHWISE_VECTORS,
    STEP_TAPS = ELK_STEP_BYTES / WEIGHT_BYTES,

    /* The largest window of the rolling kernel. With two taps a step, 5 needs too many registers.
     */
    MOST_SIDE = WEIGHT_BYTES == 1 ? 5 : 3,
    MOST_LINE_STEPS = (MOST_SIDE + STEP_TAPS - 1) / STEP_TAPS,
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

/* Rolling down a column of square windows. Each line of input is loaded and interleaved once, and
 * added to all the windows that hold it. The shape is constant once these functions are inlined. */
typedef struct roll_shape {
    int side, stride;
    bool has_offset;
} roll_shape;

typedef struct roller {
    size_t tap_offsets[MOST_SIDE], line_bytes;
    vector biases[WIDTH], weights[MOST_SIDE][MOST_LINE_STEPS][WIDTH], weight_offset;
    vector windows[MOST_SIDE][WIDTH]; /* the sums of those that are open, oldest first */
} roller;

INLINE int line_steps(roll_shape shape)
{
    return (shape.side + STEP_TAPS - 1) / STEP_TAPS;
}

INLINE int open_windows(roll_shape shape)
{
    return (shape.side + shape.stride - 1) / shape.stride;
}

/* Adds a line to the windows from `oldest` on. It is line `number` of window 0. */
INLINE void add_line(roller *r, roll_shape shape, const uint8_t *line, int number, int oldest)
{
    const int steps = line_steps(shape);
    vector taps[MOST_LINE_STEPS * STEP_TAPS];
    UNROLLED (t, steps * STEP_TAPS)
        taps[t] = load(line + r->tap_offsets[t < shape.side ? t : shape.side - 1]);
    UNROLLED (v, WIDTH) {
        vector inputs[MOST_LINE_STEPS], offset_sums = splat_32(0);
        UNROLLED (s, steps) {
            inputs[s] = interleave(&taps[s * STEP_TAPS], v);
            if (shape.has_offset)
                offset_sums = add_products(offset_sums, inputs[s], r->weight_offset);
        }
        UNROLLED (w, open_windows(shape)) {
            const int own_number = number - w * shape.stride;
            if (w < oldest || own_number < 0) continue;
            vector sums = own_number == 0 ? r->biases[v] : r->windows[w][v];
            if (shape.has_offset) sums = add_32(sums, offset_sums);
            UNROLLED (s, steps) {
                const vector weights = r->weights[own_number][s][v];
                sums = add_some_products(sums, inputs[s], weights, shape.side - s * STEP_TAPS);
            }
            r->windows[w][v] = sums;
        }
    }
}

/* Takes the lines that end window 0, and returns the next. Windows before `oldest` start above the
 * band, and are skipped along with lines that only they hold. */
INLINE const uint8_t *add_lines(roller *r, roll_shape shape, const uint8_t *line, int oldest)
{
    UNROLLED (w, open_windows(shape) - 1) {
        UNROLLED (v, WIDTH) r->windows[w][v] = r->windows[w + 1][v];
    }
    UNROLLED (i, shape.stride) {
        const int number = shape.side - shape.stride + i;
        if (number < oldest * shape.stride) continue;
        add_line(r, shape, line, number, oldest);
        line += r->line_bytes;
    }
    return line;
}

INLINE void roll_columns(const elk_depthwise *shared, roll_shape shape)
{
    const elk_depthwise d = *shared;
    finisher f;
    prepare_finisher(d.panel, WIDTH, &d.stage, &f);
    roller r;
    r.line_bytes = d.input_stride / (size_t)shape.stride;
    r.weight_offset = splat_8((uint8_t)d.weight_offset);
    UNROLLED (t, shape.side) r.tap_offsets[t] = d.tap_offsets[t];
    UNROLLED (v, WIDTH) {
        r.biases[v] = depthwise_biases(&d, v);
        UNROLLED (number, shape.side) {
            r.windows[number][v] = r.biases[v];
            UNROLLED (s, line_steps(shape))
                r.weights[number][s][v] =
                    depthwise_weights(&d, (size_t)number * line_steps(shape) + s, v);
        }
    }
    for (size_t at = d.first; at < d.length; at += d.period) {
        const size_t count = elk_min_size(d.columns, d.length - at);
        const uint8_t *line = d.input + at;
        UNROLLED (i, open_windows(shape) - 1)
            line = add_lines(&r, shape, line, open_windows(shape) - 1 - i);
        for (size_t row = 0; row < d.rows; row++) {
            line = add_lines(&r, shape, line, 0);
            store_depthwise(d.output + row * d.output_stride + at, r.windows[0], count, &f);
        }
    }
}

INLINE void roll(const elk_depthwise *d, int side, int stride)
{
    if (WEIGHT_BYTES == 1 && d->weight_offset)
        roll_columns(d, (roll_shape){side, stride, true});
    else
        roll_columns(d, (roll_shape){side, stride, false});
}

static void depthwise_rolling(const elk_depthwise *d, size_t side, size_t stride)
{
    const bool is_large = MOST_SIDE > 3 && side > 3;
    if (is_large && stride == 1)
        roll(d, MOST_SIDE, 1);
    else if (is_large)
        roll(d, MOST_SIDE, 2);
    else if (stride == 1)
        roll(d, 3, 1);
    else
        roll(d, 3, 2);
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
