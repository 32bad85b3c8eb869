/* The hybrid kernels of every vector level for weights that are not packed, written over the
 * primitives that the including file has defined (see level.h).
 *
 * A few rows take dot products. For more, the operands swap roles: the inputs are transposed into
 * panels, each weight is broadcast to a vector of rows, and the sums are transposed back. */
#ifndef ELK_KERNELS_MATRIX_SIMD_UNPACKED_H
#define ELK_KERNELS_MATRIX_SIMD_UNPACKED_H

/* A tile of dot products is up to this many rows by four columns. */
enum { DOTTED_ROWS = SUM_REGISTERS < 16 ? 2 : 4, MOST_DOTTED_ROWS = LANES / 2 };

/* The tile when the roles are swapped. The wider it is, the less often the inputs are read. */
enum {
    SWAPPED_COLUMNS = LANES > 8 ? 8 : 4,
    BLOCK_VECTORS = LANES > 4 ? 2 : 4,
    BLOCK_ROWS = BLOCK_VECTORS * LANES,
};

/* One vector of a panel's columns. */
typedef struct column_vector {
    const uint8_t *weights[LANES];
    size_t count;

    /* LANES rows of weights to fetch meanwhile. Rows this short defeat the processor's prefetcher.
     */
    const uint8_t *upcoming;
    hybrid_header header;
    uint8_t *output; /* of the first row */
} column_vector;

INLINE void store_columns(const elk_product *p, const column_vector *c, size_t row, vector sums)
{
    const vector reals = hybrid_reals(sums, &c->header, &p->codings[row]);
    store_part(c->output + row * p->output_stride, clamp_real(reals, &p->stage), 0, 1,
               c->count * sizeof(float));
}

/* Adds one vector of each row's inputs, of which `count` are used, times four columns. */
INLINE void add_dots(const uint8_t *input, size_t depth, int rows, const uint8_t *const weights[4],
                     size_t at, size_t count, vector sums[DOTTED_ROWS][4])
{
    vector inputs[DOTTED_ROWS];
    UNROLLED (r, rows) {
        inputs[r] = load(input + (r * depth + at) * WEIGHT_BYTES);
        if (count * WEIGHT_BYTES < VECTOR_BYTES)
            inputs[r] = first_bytes(inputs[r], count * WEIGHT_BYTES);
    }
    UNROLLED (i, 4) {
        const vector column = load_byte_weights(weights[i] + at);
        UNROLLED (r, rows) sums[r][i] = add_products(sums[r][i], inputs[r], column);
    }
}

/* Columns `first` to `first + 3`. Each 16 bytes of `out_parts[r][first / 4]` get a part of their
 * sums. */
INLINE void dot_tile(const uint8_t *input, size_t depth, int rows, const column_vector *c,
                     int first, vector out_parts[DOTTED_ROWS][LANES / 4])
{
    enum { COUNT = VECTOR_BYTES / WEIGHT_BYTES };
    const uint8_t *upcoming = c->upcoming + first * depth;
    vector sums[DOTTED_ROWS][4];
    UNROLLED (r, rows) {
        UNROLLED (i, 4) sums[r][i] = splat_32(0);
    }
    size_t at = 0;
    for (; at + COUNT <= depth; at += COUNT) {
        add_dots(input, depth, rows, c->weights + first, at, COUNT, sums);
        UNROLLED (line, (4 * COUNT + ELK_ALIGNMENT - 1) / ELK_ALIGNMENT)
            __builtin_prefetch(upcoming + 4 * at + line * ELK_ALIGNMENT);
    }
    if (at < depth) add_dots(input, depth, rows, c->weights + first, at, depth - at, sums);
    UNROLLED (r, rows) {
        UNROLLED (i, 4) sums[r][i] = pinned(sums[r][i]);
        transpose_fours(sums[r]);
        out_parts[r][first / 4] =
            add_32(add_32(sums[r][0], sums[r][1]), add_32(sums[r][2], sums[r][3]));
    }
}

/* Does whole tiles from `row` on, and returns the row that it reached. */
INLINE size_t dot_rows(const elk_product *p, size_t depth, const column_vector *c, size_t row,
                       int rows)
{
    for (; row + rows <= p->rows; row += rows) {
        vector parts[DOTTED_ROWS][LANES / 4];
        for (int first = 0; first < LANES; first += 4)
            dot_tile(p->input + p->row_offsets[row], depth, rows, c, first, parts);
        UNROLLED (r, rows) {
            const uint8_t *spilled[LANES];
            point_to_rows((const uint8_t *)parts[r], VECTOR_BYTES / 4, LANES, spilled);
            vector sums = splat_32(0);
            UNROLLED (i, LANES / 4)
                sums = add_32(sums, load_pieces(spilled, (size_t)i * ELK_PACKED_PIECE));
            store_columns(p, c, row + r, sums);
        }
    }
    return row;
}

INLINE size_t depth_steps(size_t depth)
{
    return elk_divide_up(depth * WEIGHT_BYTES, ELK_STEP_BYTES);
}

INLINE int block_vectors(const elk_product *p, size_t row)
{
    return (int)elk_divide_up(elk_min_size(p->rows - row, BLOCK_ROWS), LANES);
}

/* Makes the steps of a panel from each block of rows. What pads the last step is zero. */
static void transpose_inputs(const elk_product *p, const elk_unpacked *u)
{
    const size_t bytes = u->depth * WEIGHT_BYTES, steps = depth_steps(u->depth);
    const vector last_mask =
        splat_32((int32_t)(UINT32_MAX >> 8 * (steps * ELK_STEP_BYTES - bytes)));
    for (size_t row = 0; row < p->rows; row += LANES) {
        const size_t block = row / BLOCK_ROWS * BLOCK_ROWS;
        const size_t stride = (size_t)block_vectors(p, block) * VECTOR_BYTES;
        uint8_t *panel = u->scratch + (block * steps + row - block) * ELK_STEP_BYTES;
        const uint8_t *rows[LANES];
        point_to_rows(p->input + p->row_offsets[row], bytes, p->rows - row, rows);
        for (size_t step = 0; step < steps; step += 4) {
            vector fours[4];
            load_transposed(rows, step * ELK_STEP_BYTES, fours);
            UNROLLED (k, 4) {
                if (step + k + 1 == steps) fours[k] &= last_mask;
                if (step + k < steps) store(panel + (step + k) * stride, as_step(fours[k]));
            }
        }
    }
}

/* Points the columns to their weights as int16, in `words`. */
INLINE void widen_columns(column_vector *c, size_t depth, uint8_t *words)
{
    const size_t stride = elk_round_up(depth * sizeof(int16_t), VECTOR_BYTES);
    for (size_t i = 0; i < c->count; i++)
        for (size_t at = 0; at < stride; at += VECTOR_BYTES)
            store(words + i * stride + at, load_byte_weights(c->weights[i] + at / sizeof(int16_t)));
    point_to_rows(words, stride, c->count, c->weights);
}

/* `out_sums` has the sums of a block's rows for each column. */
INLINE void multiply_block(const uint8_t *panel, int vectors, size_t depth, const column_vector *c,
                           vector out_sums[LANES][BLOCK_VECTORS])
{
    /* The x86 dot product takes its unsigned operand first, whichever is broadcast. */
    const bool is_commuted = WEIGHT_BYTES == 1 && !SIGNED_BYTES;
    for (int first = 0; first < LANES; first += SWAPPED_COLUMNS) {
        tile_sums sums;
        UNROLLED (i, SWAPPED_COLUMNS) {
            UNROLLED (v, vectors) sums[i][v] = splat_32(0);
        }
        const uint8_t *step = panel, *upcoming = c->upcoming + first * depth;
        for (size_t at = 0; at < depth * WEIGHT_BYTES; at += ELK_STEP_BYTES) {
            __builtin_prefetch(upcoming + at * (SWAPPED_COLUMNS / WEIGHT_BYTES));
            vector inputs[BLOCK_VECTORS];
            UNROLLED (v, vectors) inputs[v] = load(step + v * VECTOR_BYTES);
            UNROLLED (i, SWAPPED_COLUMNS) {
                const vector weights = load_step(c->weights[first + i] + at);
                UNROLLED (v, vectors)
                    sums[i][v] = is_commuted ? add_step(sums[i][v], inputs[v], weights)
                                             : add_step(sums[i][v], weights, inputs[v]);
            }
            step += vectors * VECTOR_BYTES;
        }
        UNROLLED (i, SWAPPED_COLUMNS) {
            UNROLLED (v, vectors) out_sums[first + i][v] = pinned(sums[i][v]);
        }
    }
}

INLINE void multiply_swapped(const elk_product *p, const elk_unpacked *u, const column_vector *c)
{
    const size_t steps = depth_steps(u->depth);
    vector sums[LANES][BLOCK_VECTORS];
    const uint8_t *spilled[LANES];
    point_to_rows((const uint8_t *)sums, sizeof *sums, LANES, spilled);
    for (size_t block = 0; block < p->rows; block += BLOCK_ROWS) {
        const uint8_t *panel = u->scratch + block * steps * ELK_STEP_BYTES;
        UNROLLED (v, BLOCK_VECTORS) {
            if (block_vectors(p, block) == v + 1) multiply_block(panel, v + 1, u->depth, c, sums);
        }
        const size_t end = elk_min_size(p->rows, block + BLOCK_ROWS);
        for (size_t row = block; row < end; row += 4) {
            vector fours[4];
            load_transposed(spilled, (row - block) * sizeof(int32_t), fours);
            UNROLLED (k, 4) {
                if (row + k < end) store_columns(p, c, row + k, fours[k]);
            }
        }
    }
}

static void product_unpacked(const elk_product *shared, const elk_unpacked *u)
{
    const elk_product p = *shared; /* a copy, so that the stores cannot alias it */
    const bool is_swapped = p.rows > MOST_DOTTED_ROWS;
    /* This panel's header and the next one's would each stall the loop below. */
    const size_t header_bytes =
        elk_min_size(2 * p.columns, u->rows_left) * ELK_PANEL_STEPS * ELK_STEP_BYTES;
    for (size_t at = 0; at < header_bytes; at += ELK_ALIGNMENT) __builtin_prefetch(p.panel + at);
    if (is_swapped && u->has_new_input) transpose_inputs(shared, u);
    const int vectors = (int)elk_divide_up(p.columns, LANES);
    for (int v = 0; v < vectors; v++) {
        const size_t first = (size_t)v * LANES;
        column_vector c;
        c.count = elk_min_size(p.columns - first, LANES);
        c.header = load_hybrid_header(p.panel, vectors, v);
        c.output = p.output + first * sizeof(float);
        point_to_rows(u->weights + first * u->depth, u->depth, c.count, c.weights);
        const bool is_last = first + (size_t)2 * LANES > u->rows_left;
        c.upcoming = is_last ? u->scratch : u->weights + (first + LANES) * u->depth;
        if (!is_swapped) {
            size_t row = dot_rows(&p, u->depth, &c, 0, DOTTED_ROWS);
            if (DOTTED_ROWS > 2) row = dot_rows(&p, u->depth, &c, row, 2);
            dot_rows(&p, u->depth, &c, row, 1);
            continue;
        }
        if (WEIGHT_BYTES == 2) {
            const size_t steps = elk_round_up(p.rows, LANES) * depth_steps(u->depth);
            widen_columns(&c, u->depth, u->scratch + steps * ELK_STEP_BYTES);
        }
        multiply_swapped(&p, u, &c);
    }
}

#endif
