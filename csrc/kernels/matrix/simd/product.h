/* The product kernels of every vector level, written over the primitives that the including file
 * has defined (see level.h). */
#ifndef ELK_KERNELS_MATRIX_SIMD_PRODUCT_H
#define ELK_KERNELS_MATRIX_SIMD_PRODUCT_H

enum { MOST_TILE_ROWS = 8 };

typedef enum tile_kind { QUANTIZED_TILE, REAL_TILE, HYBRID_TILE } tile_kind;

/* The sums of a few rows by a few vectors of columns. Its sizes are constants once the functions
 * below are inlined, so it lives in registers. */
typedef struct tile_shape {
    int rows, vectors;
    tile_kind kind;
} tile_shape;

typedef vector tile_sums[MOST_TILE_ROWS][PANEL_VECTORS];

/* Where a tile's rows go. Seeing only a table, the compiler keeps no pointer for each row. */
typedef struct tile_output {
    uint8_t *base;
    const uint32_t *offsets;
} tile_output;

INLINE void start_tile(const elk_product *p, size_t row, tile_shape shape, tile_sums sums)
{
    UNROLLED (v, shape.vectors) {
        const vector biases =
            shape.kind == HYBRID_TILE
                ? splat_32(0)
                : load(panel_vector(p->panel, shape.vectors, ELK_PANEL_BIASES, v));
        UNROLLED (r, shape.rows) sums[r][v] = biases;
    }
    if (shape.kind != QUANTIZED_TILE || WEIGHT_BYTES != 1 || !p->row_terms) return;
    UNROLLED (r, shape.rows) {
        const vector term = splat_32(p->row_terms[row + r]);
        UNROLLED (v, shape.vectors) sums[r][v] = add_32(sums[r][v], term);
    }
}

INLINE void accumulate_tile(const elk_product *p, size_t row, tile_shape shape, tile_sums sums)
{
    const uint8_t *inputs[MOST_TILE_ROWS];
    UNROLLED (r, shape.rows) inputs[r] = p->input + p->row_offsets[row + r];
    const uint8_t *step = panel_vector(p->panel, shape.vectors, ELK_PANEL_STEPS, 0);
    const bool is_hybrid = shape.kind == HYBRID_TILE;
    const size_t vector_bytes = is_hybrid ? VECTOR_BYTES / WEIGHT_BYTES : VECTOR_BYTES;
    const uint32_t *run = p->run_offsets, *const runs_end = run + p->runs;
    do {
        size_t at = *run;
        const size_t end = at + p->run_bytes;
        do {
            vector weights[PANEL_VECTORS];
            UNROLLED (v, shape.vectors)
                weights[v] = is_hybrid ? load_byte_weights(step + v * vector_bytes)
                                       : load(step + v * vector_bytes);
            UNROLLED (r, shape.rows) {
                const vector input = load_step(inputs[r] + at);
                UNROLLED (v, shape.vectors)
                    sums[r][v] = shape.kind == REAL_TILE
                                     ? add_real_step(sums[r][v], input, weights[v])
                                     : add_step(sums[r][v], input, weights[v]);
            }
            step += shape.vectors * vector_bytes;
            at += ELK_STEP_BYTES;
        } while (at < end);
    } while (++run < runs_end);
    UNROLLED (r, shape.rows) {
        UNROLLED (v, shape.vectors) sums[r][v] = pinned(sums[r][v]);
    }
}

INLINE void store_real_tile(const elk_product *p, tile_output out, tile_shape shape, tile_sums sums)
{
    const size_t last_bytes =
        p->columns * sizeof(float) - (size_t)(shape.vectors - 1) * VECTOR_BYTES;
    UNROLLED (r, shape.rows) {
        UNROLLED (v, shape.vectors)
            store_part(out.base + out.offsets[r] + v * VECTOR_BYTES,
                       clamp_real(sums[r][v], &p->stage), 0, 1,
                       v == shape.vectors - 1 ? last_bytes : VECTOR_BYTES);
    }
}

/* The header of one vector of a hybrid panel. */
typedef struct hybrid_header {
    floats biases, scales;
    uints weight_sums;
} hybrid_header;

INLINE hybrid_header load_hybrid_header(const uint8_t *panel, int vectors, int v)
{
    return (hybrid_header){(floats)load(panel_vector(panel, vectors, ELK_PANEL_BIASES, v)),
                           (floats)load(panel_vector(panel, vectors, ELK_PANEL_SCALES, v)),
                           (uints)load(panel_vector(panel, vectors, ELK_PANEL_WEIGHT_SUMS, v))};
}

/* Inputs that are bytes still have their zero point. */
INLINE vector hybrid_reals(vector sums, const hybrid_header *header, const elk_row_coding *coding)
{
    uints centered = (uints)sums;
    if (WEIGHT_BYTES == 1)
        centered -= header->weight_sums * (uint32_t)(coding->zero + (SIGNED_BYTES ? INT8_MIN : 0));
    const floats reals = __builtin_convertvector((ints)centered, floats);
    return (vector)(reals * coding->scale * header->scales + header->biases);
}

INLINE void scale_hybrid_tile(const elk_product *p, size_t row, tile_shape shape, tile_sums sums)
{
    UNROLLED (v, shape.vectors) {
        const hybrid_header header = load_hybrid_header(p->panel, shape.vectors, v);
        UNROLLED (r, shape.rows)
            sums[r][v] = pinned(hybrid_reals(sums[r][v], &header, elk_product_coding(p, row + r)));
    }
}

/* Four vectors of sums narrow to one of bytes, so the rows of a narrow tile go together. */
INLINE void store_quantized_tile(const elk_product *p, tile_output out, tile_shape shape,
                                 tile_sums sums, const finisher *f, rescaling how)
{
    UNROLLED (v, shape.vectors) {
        UNROLLED (r, shape.rows) sums[r][v] = rescale_vector(sums[r][v], f, v, how);
    }
    const int together = 4 / shape.vectors, row_vectors = 4 / together;
    UNROLLED (set, (shape.rows + together - 1) / together) {
        const int first = set * together;
        vector four[4];
        UNROLLED (i, 4) {
            const int r = first + i / row_vectors, v = i % row_vectors;
            four[i] = r < shape.rows && v < shape.vectors ? sums[r][v] : sums[first][0];
        }
        vector bytes = in_order(narrow(four, &f->bounds, how == RECTIFIED));
#ifdef look_up
        if (p->output_table) bytes = look_up(bytes, p->output_table);
#endif
        UNROLLED (i, together) {
            if (first + i < shape.rows)
                store_part(out.base + out.offsets[first + i], bytes, i, together, p->columns);
        }
    }
}

/* Does whole tiles from `row` on, and returns the row that it reached. */
INLINE size_t multiply_tiles(const elk_product *p, size_t row, tile_shape shape, const finisher *f)
{
    uint32_t strides[MOST_TILE_ROWS];
    UNROLLED (r, shape.rows) strides[r] = (uint32_t)(r * p->output_stride);
    for (; row + shape.rows <= p->rows; row += shape.rows) {
        tile_sums sums;
        start_tile(p, row, shape, sums);
        accumulate_tile(p, row, shape, sums);
        const tile_output out = p->output_offsets
                                    ? (tile_output){p->output, p->output_offsets + row}
                                    : (tile_output){elk_product_output(p, row), strides};
        if (shape.kind == HYBRID_TILE) scale_hybrid_tile(p, row, shape, sums);
        if (shape.kind != QUANTIZED_TILE)
            store_real_tile(p, out, shape, sums);
        else if (__builtin_expect(f->rescaling == UNUSUAL, false))
            store_quantized_tile(p, out, shape, sums, f, UNUSUAL);
        else if (f->rescaling == RECTIFIED)
            store_quantized_tile(p, out, shape, sums, f, RECTIFIED);
        else
            store_quantized_tile(p, out, shape, sums, f, SIGNED);
    }
    return row;
}

INLINE void multiply_panel(const elk_product *shared, int vectors, tile_kind kind)
{
    finisher f;
    if (shared->rows == 1) {
        if (kind == QUANTIZED_TILE)
            prepare_plain_finisher(shared->panel, vectors, &shared->stage, &f);
        multiply_tiles(shared, 0, (tile_shape){1, vectors, kind}, &f);
        return;
    }
    const elk_product p = *shared; /* a copy, so that the stores cannot alias it */
    if (kind == QUANTIZED_TILE) prepare_finisher(p.panel, vectors, &p.stage, &f);
    const int rows =
        MOST_TILE_ROWS * vectors <= SUM_REGISTERS ? MOST_TILE_ROWS : SUM_REGISTERS / vectors;
    size_t row = multiply_tiles(&p, 0, (tile_shape){rows, vectors, kind}, &f);
    row = multiply_tiles(&p, row, (tile_shape){rows / 2, vectors, kind}, &f);
    multiply_tiles(&p, row, (tile_shape){1, vectors, kind}, &f);
}

INLINE void multiply(const elk_product *p, tile_kind kind)
{
    if (p->columns <= LANES)
        multiply_panel(p, 1, kind);
    else if (PANEL_VECTORS > 2 && p->columns <= (size_t)2 * LANES)
        multiply_panel(p, 2, kind);
    else if (PANEL_VECTORS > 3 && p->columns <= (size_t)3 * LANES)
        multiply_panel(p, 3, kind);
    else
        multiply_panel(p, PANEL_VECTORS, kind);
}

#endif
