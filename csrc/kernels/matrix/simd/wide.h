/* The kernels of every vector level for 16-bit inputs, written over the primitives that the
 * including file has defined (see level.h).
 *
 * A product sums a chunk of steps in 32 bits, and adds that to totals of 64. It takes a 16-bit
 * weight as two bytes, in a pass for each. */
#ifndef ELK_KERNELS_MATRIX_SIMD_WIDE_H
#define ELK_KERNELS_MATRIX_SIMD_WIDE_H

/* A step adds at most 2 * 255 * 2^15 to a sum. */
enum { CHUNK_STEPS = 128 };

/* The 64-bit totals of a vector's even and odd lanes. */
typedef struct total {
    ulongs even, odd;
} total;

INLINE total join_halves(vector low, vector high)
{
    return (total){((ulongs)low & UINT32_MAX) | (ulongs)high << 32,
                   (ulongs)low >> 32 | ((ulongs)high & ~(uint64_t)UINT32_MAX)};
}

INLINE vector low_halves(total t)
{
    return (vector)((t.even & UINT32_MAX) | t.odd << 32);
}

INLINE total add_to_total(total t, vector sums, int shift)
{
    const total wide = join_halves(sums, (vector)((ints)sums >> 31));
    return (total){t.even + (wide.even << shift), t.odd + (wide.odd << shift)};
}

/* Only the low halves count, unless the rule is ELK_RESCALE_64. */
INLINE total bias_total(const uint8_t *panel, int vectors, int v)
{
    return join_halves(load(panel_vector(panel, vectors, ELK_PANEL_BIASES, v)),
                       load(panel_vector(panel, vectors, ELK_PANEL_HIGH_BIASES, v)));
}

/* As elk_rescale_64(), with a short multiplier in the low half of each lane. */
INLINE ulongs rescale_64(ulongs totals, ulongs multipliers)
{
    const longs halves = (longs)(totals * ((multipliers & UINT32_MAX) >> ELK_SHORT_SHIFT_BITS)) >>
                         (longs)(multipliers & ((1 << ELK_SHORT_SHIFT_BITS) - 1));
    return ((ulongs)halves + 1) >> 1;
}

/* Stores the first `count` results of a panel's vector `v`, where `output` is the panel's first. */
INLINE void store_total(uint8_t *output, total t, size_t count, const uint8_t *panel, int vectors,
                        int v, const elk_output_stage *stage, elk_sum_rule rule)
{
    if (rule == ELK_KEEP_SUMS) {
        store_part(output + v * VECTOR_BYTES, low_halves(t), 0, 1, count * sizeof(int32_t));
        return;
    }
    vector results;
    if (rule == ELK_RESCALE_64) {
        const ulongs by =
            (ulongs)load(panel_vector(panel, vectors, ELK_PANEL_SHORT_MULTIPLIERS, v));
        results = low_halves((total){rescale_64(t.even, by), rescale_64(t.odd, by >> 32)});
    } else {
        results = rescale(low_halves(t), load(panel_vector(panel, vectors, ELK_PANEL_MANTISSAS, v)),
                          load(panel_vector(panel, vectors, ELK_PANEL_EXPONENTS, v)));
    }
    const int32_t zero = stage->zero_point;
    results = add_32(clamp_32(results, stage->low - zero, stage->high - zero), splat_32(zero));
    store_part(output + v * (VECTOR_BYTES / 2), narrow_to_words(results, results), 0, 2,
               count * sizeof(int16_t));
}

typedef enum weight_part { WHOLE_BYTES, LOW_BYTES, HIGH_BYTES } weight_part;

/* Some rows by some steps. Rows beyond the product's repeat its last. */
typedef struct chunk {
    size_t row, first_step, steps;
} chunk;

INLINE vector byte_of_words(vector words, weight_part part)
{
    return (vector)(part == LOW_BYTES ? (shorts)words & UINT8_MAX : (shorts)words >> 8);
}

INLINE void sum_chunk(const elk_product *p, chunk c, int rows, int vectors, weight_part part,
                      tile_sums out_sums)
{
    const size_t vector_bytes = part == WHOLE_BYTES ? VECTOR_BYTES / 2 : VECTOR_BYTES;
    const vector zero = byte_of_words((vector)((int16_t)p->weight_zero_point - (shorts){0}), part);
    const uint8_t *inputs[MOST_TILE_ROWS];
    tile_sums sums;
    UNROLLED (r, rows) {
        inputs[r] = p->input + p->row_offsets[elk_min_size(c.row + r, p->rows - 1)];
        UNROLLED (v, vectors) sums[r][v] = splat_32(0);
    }
    const uint8_t *step =
        panel_vector(p->panel, vectors, ELK_PANEL_STEPS, 0) + c.first_step * vectors * vector_bytes;
    size_t left = c.steps * ELK_STEP_BYTES, skipped = c.first_step * ELK_STEP_BYTES;
    const uint32_t *run = p->run_offsets + (skipped ? skipped / p->run_bytes : 0);
    for (skipped = skipped ? skipped % p->run_bytes : 0; left > 0; run++, skipped = 0) {
        const size_t bytes = elk_min_size(left, p->run_bytes - skipped);
        for (size_t at = *run + skipped, end = at + bytes; at < end; at += ELK_STEP_BYTES) {
            vector weights[PANEL_VECTORS];
            UNROLLED (v, vectors) {
                weights[v] = part == WHOLE_BYTES
                                 ? load_byte_weights(step)
                                 : (vector)((shorts)byte_of_words(load(step), part) - (shorts)zero);
                step += vector_bytes;
            }
            UNROLLED (r, rows) {
                const vector input = load_step(inputs[r] + at);
                UNROLLED (v, vectors) sums[r][v] = add_step(sums[r][v], input, weights[v]);
            }
        }
        left -= bytes;
    }
    UNROLLED (r, rows) {
        UNROLLED (v, vectors) out_sums[r][v] = pinned(sums[r][v]);
    }
}

/* Leaves two registers for the weights' zero point and mask. */
enum { WIDE_ROWS = SUM_REGISTERS / PANEL_VECTORS - (SUM_REGISTERS < 16 ? 2 : 0) };

INLINE void sum_rows_of(const elk_product *p, chunk c, int vectors, weight_part part,
                        tile_sums sums)
{
    if (c.row + 1 == p->rows)
        sum_chunk(p, c, 1, vectors, part, sums);
    else
        sum_chunk(p, c, WIDE_ROWS, vectors, part, sums);
}

INLINE void sum_part(const elk_product *p, chunk c, int vectors, weight_part part, tile_sums sums)
{
    UNROLLED (v, PANEL_VECTORS) {
        if (vectors == v + 1) sum_rows_of(p, c, v + 1, part, sums);
    }
}

static void add_chunk(const elk_product *p, chunk c, size_t rows, int vectors, weight_part part,
                      total totals[WIDE_ROWS][PANEL_VECTORS])
{
    tile_sums sums;
    if (part == WHOLE_BYTES)
        sum_part(p, c, vectors, WHOLE_BYTES, sums);
    else if (part == LOW_BYTES)
        sum_part(p, c, vectors, LOW_BYTES, sums);
    else
        sum_part(p, c, vectors, HIGH_BYTES, sums);
    const bool is_first = c.first_step == 0 && part != HIGH_BYTES;
    for (int v = 0; v < vectors; v++) {
        const total biases = bias_total(p->panel, vectors, v);
        for (size_t r = 0; r < rows; r++)
            totals[r][v] = add_to_total(is_first ? biases : totals[r][v], sums[r][v],
                                        part == HIGH_BYTES ? 8 : 0);
    }
}

INLINE void multiply_wide(const elk_product *shared, bool is_compact)
{
    const elk_product p = *shared; /* a copy, so that the stores cannot alias it */
    const int vectors = (int)elk_divide_up(p.columns, LANES);
    const size_t steps = p.runs * p.run_bytes / ELK_STEP_BYTES;
    for (size_t row = 0; row < p.rows; row += WIDE_ROWS) {
        const size_t rows = elk_min_size(p.rows - row, WIDE_ROWS);
        total totals[WIDE_ROWS][PANEL_VECTORS];
        size_t first = 0;
        do {
            const chunk c = {row, first, elk_min_size(steps - first, CHUNK_STEPS)};
            add_chunk(shared, c, rows, vectors, is_compact ? WHOLE_BYTES : LOW_BYTES, totals);
            if (!is_compact) add_chunk(shared, c, rows, vectors, HIGH_BYTES, totals);
            first += CHUNK_STEPS;
        } while (first < steps);
        for (int v = 0; v < vectors; v++)
            for (size_t r = 0; r < rows; r++)
                store_total(elk_product_output(&p, row + r), totals[r][v],
                            elk_min_size(p.columns - (size_t)v * LANES, LANES), p.panel, vectors, v,
                            &p.stage, p.rule);
    }
}

static void product_by_bytes(const elk_product *product)
{
    multiply_wide(product, true);
}

static void product_by_words(const elk_product *product)
{
    multiply_wide(product, false);
}

static void depthwise_wide(const elk_depthwise *shared)
{
    const elk_depthwise d = *shared;
    for (size_t row = 0; row < d.rows; row++) {
        for (size_t at = d.first; at < d.length; at += d.period) {
            const uint8_t *input = d.input + row * d.input_stride + at * sizeof(int16_t);
            ints sums[WIDTH];
            UNROLLED (v, WIDTH) sums[v] = (ints){0};
            for (size_t tap = 0; tap < d.steps; tap++) {
                UNROLLED (v, WIDTH)
                    sums[v] +=
                        (ints)widen_words(input + d.tap_offsets[tap] + v * VECTOR_BYTES / 2) *
                        (ints)depthwise_weights(&d, tap, v);
            }
            uint8_t *output = d.output + row * d.output_stride + at * sizeof(int16_t);
            const size_t count = elk_min_size(d.columns, d.length - at);
            UNROLLED (v, WIDTH) {
                const size_t first = (size_t)v * LANES;
                if (first >= count) continue;
                const total t = add_to_total(bias_total(d.panel, WIDTH, v), (vector)sums[v], 0);
                store_total(output, t, elk_min_size(count - first, LANES), d.panel, WIDTH, v,
                            &d.stage, d.rule);
            }
        }
    }
}

#endif
