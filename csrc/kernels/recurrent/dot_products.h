/* The dot products of every vector level. The including file has defined the primitives of
 * matrix/simd/level.h for 2-byte weights, and add_totals(sums, four, is_real), which adds the
 * total of each of four vectors to one of four sums. */
#ifndef ELK_KERNELS_RECURRENT_DOT_PRODUCTS_H
#define ELK_KERNELS_RECURRENT_DOT_PRODUCTS_H

#include "kernels/recurrent/loops.h"

enum { FOUR = 4, MOST_ROWS = 2 * FOUR, MOST_VECTORS = SUM_REGISTERS >= 16 ? 4 : 2 };

typedef enum weight_type { REAL, SIGNED, UNSIGNED } weight_type;

/* The sums of a few rows by a few vectors. The sizes and the type are constants once the functions
 * below are inlined, so the sums stay in registers. */
typedef struct tile {
    int rows, vectors;
    weight_type type;
    uint8_t zero_point;
} tile;

typedef vector tile_sums[MOST_VECTORS][MOST_ROWS];

/* `keep` clears the weights beyond a row's end: one may be NaN, which a zero would not cancel. */
INLINE void add_step_at(const elk_dot_products *p, tile t, const uint8_t *const *rows,
                        const uint8_t *vectors, size_t at, vector keep, tile_sums sums)
{
    vector values[MOST_VECTORS];
    UNROLLED (v, t.vectors) values[v] = load(vectors + v * p->vector_bytes + at);
    UNROLLED (r, t.rows) {
        const vector weights = t.type == REAL     ? (vector)(load(rows[r] + at) & keep)
                               : t.type == SIGNED ? load_byte_weights(rows[r] + at / 2)
                                                  : widen_bytes(rows[r] + at / 2, 0, t.zero_point);
        UNROLLED (v, t.vectors)
            sums[v][r] = t.type == REAL ? add_real_products(sums[v][r], values[v], weights)
                                        : add_products(sums[v][r], values[v], weights);
    }
}

INLINE void store_totals(uint8_t *output, const vector four[FOUR], size_t count, bool is_real)
{
    if (count >= FOUR) {
        add_totals(output, four, is_real);
        return;
    }
    uint8_t spilled[FOUR * sizeof(int32_t)] = {0};
    copy_few_bytes(spilled, output, count * sizeof(int32_t), sizeof spilled);
    add_totals(spilled, four, is_real);
    copy_few_bytes(output, spilled, count * sizeof(int32_t), sizeof spilled);
}

/* A tile that reaches past the last row repeats that row. */
INLINE void multiply_tile(const elk_dot_products *p, tile t, size_t row, size_t first_vector,
                          vector last_lanes)
{
    const size_t row_bytes = p->depth * (t.type == REAL ? sizeof(float) : 1);
    const size_t bytes = t.type == REAL ? row_bytes : p->depth * sizeof(int16_t);
    const uint8_t *rows[MOST_ROWS], *vectors = p->vectors + first_vector * p->vector_bytes;
    tile_sums sums;
    UNROLLED (r, t.rows) {
        rows[r] = (const uint8_t *)p->weights + elk_min_size(row + r, p->rows - 1) * row_bytes;
        UNROLLED (v, t.vectors) sums[v][r] = splat_32(0);
    }
    size_t at = 0;
    for (; at + VECTOR_BYTES < bytes; at += VECTOR_BYTES)
        add_step_at(p, t, rows, vectors, at, splat_32(-1), sums);
    add_step_at(p, t, rows, vectors, at, last_lanes, sums);
    UNROLLED (v, t.vectors) {
        uint32_t *output = (uint32_t *)p->sums + (first_vector + v) * p->sum_stride + row;
        UNROLLED (r, t.rows) sums[v][r] = pinned(sums[v][r]);
        UNROLLED (part, t.rows / FOUR)
            store_totals((uint8_t *)(output + part * FOUR), sums[v] + part * FOUR,
                         p->rows - row - (size_t)part * FOUR, t.type == REAL);
    }
}

INLINE void multiply(const elk_dot_products *shared, weight_type type, uint8_t zero_point)
{
    static const int32_t ones_then_zeros[32] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                                -1, -1, -1, -1, -1, -1, -1, -1};
    const elk_dot_products p = *shared; /* a copy, so that the stores cannot alias it */
    const vector last_lanes = load(ones_then_zeros + 15 - (p.depth - 1) % LANES);
    size_t row = 0;
    for (; p.vector_count == 1 && row + MOST_ROWS <= p.rows; row += MOST_ROWS)
        multiply_tile(&p, (tile){MOST_ROWS, 1, type, zero_point}, row, 0, last_lanes);
    for (; row < p.rows; row += FOUR) {
        size_t v = 0;
        for (; v + MOST_VECTORS <= p.vector_count; v += MOST_VECTORS)
            multiply_tile(&p, (tile){FOUR, MOST_VECTORS, type, zero_point}, row, v, last_lanes);
        for (; v < p.vector_count; v++)
            multiply_tile(&p, (tile){FOUR, 1, type, zero_point}, row, v, last_lanes);
    }
}

static void dot_floats(const elk_dot_products *products)
{
    multiply(products, REAL, 0);
}

static void dot_int8(const elk_dot_products *products)
{
    multiply(products, SIGNED, 0);
}

static void dot_uint8(const elk_dot_products *products, uint8_t weight_zero_point)
{
    multiply(products, UNSIGNED, weight_zero_point);
}

#endif
