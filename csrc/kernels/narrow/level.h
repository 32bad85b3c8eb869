/* The kernels of narrow.h, for every level. The including file first defines:
 *
 * TILE_ROWS, TILE_VECTORS   the sums that its registers hold
 * PANEL_VECTORS             a multiple of TILE_VECTORS
 * partial                   a vector of sums, perhaps in lanes of 16 bits
 * PARTIAL_STEPS             the steps that a partial can take without overflow, or 0 for any number
 * begin_partial(sums)       a partial to go on from these sums
 * add_products(partial, weights, inputs)  adds four unsigned times four signed bytes to each lane
 * end_partial(sums, partial)              the new sums
 * load_short_scales(from)   a uint16_t in each lane
 * multiply_add(a, b, c)     a * b + c
 * clamp(value, low, high)   which leaves NaN as it is */
#ifndef ELK_KERNELS_NARROW_LEVEL_H
#define ELK_KERNELS_NARROW_LEVEL_H

#include "kernels/narrow/hadamard.h"

enum { PANEL_COLUMNS = PANEL_VECTORS * LANES, STEP_BYTES = PANEL_VECTORS * VECTOR_BYTES };
_Static_assert(ELK_NARROW_ROW_MULTIPLE % TILE_ROWS == 0, "tasks have whole tiles");
_Static_assert((int)PANEL_COLUMNS <= (int)ELK_MAX_PANEL_COLUMNS, "callers have room for a panel");

/* Some rows by some vectors of a panel's columns. All but `row` and `column` are constants. */
typedef struct tile {
    size_t row, column;
    int rows, vectors, bits;
    bool is_plain; /* there are neither zero points nor factors */
} tile;

/* One block of a panel, and of the first row of a tile. */
typedef struct block {
    const uint8_t *header;
    const int8_t *input;
    const elk_block_terms *terms;
    size_t header_bytes, steps, input_stride, terms_stride;
} block;

INLINE block first_block(const elk_narrow_product *p, tile t)
{
    const elk_narrow_format *format = p->format;
    const size_t input_stride = format->blocks * format->block_steps * (size_t)(32 / t.bits);
    return (block){.header = p->panel + (size_t)PANEL_COLUMNS * ELK_WEIGHT_SUM_BYTES,
                   .input = p->input + t.row * input_stride,
                   .terms = p->block_terms + t.row * format->blocks,
                   .header_bytes = PANEL_COLUMNS * elk_narrow_header_bytes(format),
                   .steps = format->block_steps,
                   .input_stride = input_stride,
                   .terms_stride = format->blocks};
}

INLINE void next_block(block *b, tile t)
{
    b->header += b->header_bytes + b->steps * STEP_BYTES;
    b->input += b->steps * (size_t)(32 / t.bits);
    b->terms++;
}

/* Where a vector of the tile starts, in an array by column of elements of this size. */
INLINE size_t offset_of(tile t, int vector, size_t size)
{
    return (t.column + (size_t)vector * LANES) * size;
}

/* A single row has too few sums to hide the latency of a product, so it alternates between two
 * sets of them. */
INLINE int sets_for(tile t)
{
    return t.rows == 1 ? 2 : 1;
}

/* Weights are read in order, from panel to panel. The address may lie beyond the last. */
INLINE void prefetch_step(const uint8_t *packed, tile t)
{
    enum { CACHE_LINE = 64, DISTANCE = 4096 };
    UNROLLED (line, (t.vectors * VECTOR_BYTES + CACHE_LINE - 1) / CACHE_LINE) {
        const uintptr_t address = (uintptr_t)packed + DISTANCE + (size_t)line * CACHE_LINE;
        __builtin_prefetch((const void *)address); /* NOLINT(performance-no-int-to-ptr) */
    }
}

INLINE void add_step(const block *b, tile t, size_t step, partial partials[][PANEL_VECTORS])
{
    const uint8_t *packed = b->header + b->header_bytes + offset_of(t, 0, 4) + step * STEP_BYTES;
    const int8_t *input = b->input + step * (size_t)(32 / t.bits);
    prefetch_step(packed, t);
    UNROLLED (plane, 8 / t.bits) {
        /* A full tile has no registers to keep the packed bytes in, so they are loaded again. */
        if (t.rows == TILE_ROWS) __asm__ volatile("" : "+r"(packed));
        uints weights[PANEL_VECTORS];
        UNROLLED (v, t.vectors)
            weights[v] = load(packed + (size_t)v * VECTOR_BYTES) >> plane * t.bits &
                         0x01010101U * ((1U << t.bits) - 1);
        UNROLLED (r, t.rows) {
            uint32_t four;
            memcpy(&four, input + (size_t)r * b->input_stride + (size_t)plane * 4, sizeof four);
            partial *row = partials[r + plane % sets_for(t)];
            UNROLLED (v, t.vectors) row[v] = add_products(row[v], weights[v], all_uints(four));
        }
    }
}

/* The start of each row's block, plus its inputs times each column's weights. */
INLINE void sum_block(const block *b, tile t, uints sums[][PANEL_VECTORS])
{
    UNROLLED (r, t.rows)
        UNROLLED (v, t.vectors)
            sums[r][v] = all_uints((uint32_t)b->terms[(size_t)r * b->terms_stride].start);
    size_t step = 0;
    do {
        partial partials[TILE_ROWS][PANEL_VECTORS];
        UNROLLED (r, t.rows * sets_for(t))
            UNROLLED (v, t.vectors)
                partials[r][v] = begin_partial(r < t.rows ? sums[r][v] : all_uints(0));
        const size_t end =
            PARTIAL_STEPS > 0 ? elk_min_size(step + PARTIAL_STEPS, b->steps) : b->steps;
        do add_step(b, t, step, partials);
        while (++step < end);
        UNROLLED (v, t.vectors) {
            UNROLLED (r, t.rows) sums[r][v] = end_partial(sums[r][v], partials[r][v]);
            if (sets_for(t) > 1) sums[0][v] += end_partial(all_uints(0), partials[1][v]);
        }
    } while (PARTIAL_STEPS > 0 && step < b->steps);
    UNROLLED (r, t.rows)
        UNROLLED (v, t.vectors) sums[r][v] = pinned(sums[r][v]);
}

INLINE floats load_scales(const elk_narrow_format *format, const block *b, tile t, int v)
{
    if (!format->has_short_scales) return (floats)load(b->header + offset_of(t, v, sizeof(float)));
    const uints shorts = load_short_scales(b->header + offset_of(t, v, sizeof(uint16_t)));
    return (floats)((shorts << ELK_SHORT_SCALE_SHIFT) + format->scale_base);
}

INLINE floats load_zero_points(const block *b, tile t, int v)
{
    return (floats)load(b->header + b->header_bytes - STEP_BYTES + offset_of(t, v, sizeof(float)));
}

INLINE void add_to_totals(const elk_narrow_product *p, const block *b, tile t,
                          uints sums[][PANEL_VECTORS], floats totals[][PANEL_VECTORS])
{
    UNROLLED (v, t.vectors) {
        const floats scales = load_scales(p->format, b, t, v);
        UNROLLED (r, t.rows) {
            const elk_block_terms *terms = &b->terms[(size_t)r * b->terms_stride];
            floats term = __builtin_convertvector((ints)sums[r][v], floats);
            if (!t.is_plain && p->format->has_zero_points)
                term =
                    multiply_add(load_zero_points(b, t, v), all_floats(-(float)terms->sum), term);
            if (!t.is_plain && p->has_factors) term *= terms->factor;
            totals[r][v] = multiply_add(term, scales, totals[r][v]);
        }
    }
}

INLINE void store_results(const elk_narrow_product *p, tile t, floats totals[][PANEL_VECTORS])
{
    const floats low = all_floats(p->low), high = all_floats(p->high);
    const size_t columns = p->columns, stride = p->output_stride;
    const float *weight_sums = (const float *)p->panel, *biases = p->biases;
    const elk_row_terms *terms = p->row_terms + t.row;
    float *output = p->output + t.row * stride;
    UNROLLED (v, t.vectors) {
        const size_t column = offset_of(t, v, 1);
        if (column >= columns) break;
        const floats sums = (floats)load(weight_sums + column);
        const floats bias = biases ? (floats)load(biases + column) : all_floats(0);
        UNROLLED (r, t.rows) {
            const floats total = multiply_add(sums, all_floats(-terms[r].zero_point), totals[r][v]);
            const floats value = multiply_add(total, all_floats(terms[r].scale), bias);
            store_some(output + (size_t)r * stride + column, clamp(value, low, high),
                       columns - column);
        }
    }
}

/* Where the sums need all the registers, this keeps the compiler from giving the totals any. */
INLINE void keep_in_memory(tile t, floats totals[][PANEL_VECTORS])
{
    const bool is_crowded = t.rows == TILE_ROWS && (PARTIAL_STEPS > 0 || t.rows * t.vectors > 12);
    if (is_crowded) __asm__ volatile("" : : "r"(totals) : "memory");
}

INLINE void multiply_tile(const elk_narrow_product *p, tile t)
{
    floats totals[TILE_ROWS][PANEL_VECTORS];
    UNROLLED (r, t.rows)
        UNROLLED (v, t.vectors) totals[r][v] = all_floats(0);
    block b = first_block(p, t);
    for (size_t left = p->format->blocks; left > 0; left--, next_block(&b, t)) {
        keep_in_memory(t, totals);
        uints sums[TILE_ROWS][PANEL_VECTORS];
        sum_block(&b, t, sums);
        keep_in_memory(t, totals);
        add_to_totals(p, &b, t, sums, totals);
    }
    store_results(p, t, totals);
}

typedef void (*full_tile_function)(const elk_narrow_product *p, size_t row, size_t column);

INLINE void multiply_rows(const elk_narrow_product *p, full_tile_function full, int bits,
                          bool is_plain)
{
    size_t row = 0;
    for (; row + TILE_ROWS <= p->rows; row += TILE_ROWS)
        for (size_t column = 0; column < p->columns; column += (size_t)TILE_VECTORS * LANES)
            full(p, row, column);
    for (; row + 2 <= p->rows; row += 2)
        multiply_tile(p, (tile){row, 0, 2, PANEL_VECTORS, bits, is_plain});
    if (row < p->rows) multiply_tile(p, (tile){row, 0, 1, PANEL_VECTORS, bits, is_plain});
}

/* A full tile is a function of its own, so that the compiler finds registers for its sums. */
#define DEFINE_PRODUCT(name, bits, is_plain)                                                       \
    __attribute__((noinline)) static void name##_tile(const elk_narrow_product *p, size_t row,     \
                                                      size_t column)                               \
    {                                                                                              \
        multiply_tile(p, (tile){row, column, TILE_ROWS, TILE_VECTORS, bits, is_plain});            \
    }                                                                                              \
    static void name(const elk_narrow_product *p)                                                  \
    {                                                                                              \
        multiply_rows(p, name##_tile, bits, is_plain);                                             \
    }

DEFINE_PRODUCT(plain_product_4, 4, true)
DEFINE_PRODUCT(plain_product_2, 2, true)
DEFINE_PRODUCT(general_product_4, 4, false)
DEFINE_PRODUCT(general_product_2, 2, false)

static void product(const elk_narrow_product *p)
{
    const bool is_plain = !p->format->has_zero_points && !p->has_factors;
    if (p->format->bits == 4)
        (is_plain ? plain_product_4 : general_product_4)(p);
    else
        (is_plain ? plain_product_2 : general_product_2)(p);
}

INLINE void add_precisely(const elk_narrow_product *p, double *restrict totals, int bits)
{
    const tile t = {.rows = 1, .vectors = PANEL_VECTORS, .bits = bits};
    block b = first_block(p, t);
    for (size_t left = p->format->blocks; left > 0; left--, next_block(&b, t)) {
        uints vectors[1][PANEL_VECTORS];
        sum_block(&b, t, vectors);
        const bool has_zero_points = p->format->has_zero_points;
        int32_t sums[PANEL_COLUMNS];
        float scales[PANEL_COLUMNS], zero_points[PANEL_COLUMNS];
        memcpy(sums, vectors, sizeof sums);
        UNROLLED (v, PANEL_VECTORS) {
            store_some(scales + (size_t)v * LANES, load_scales(p->format, &b, t, v), LANES);
            store_some(zero_points + (size_t)v * LANES,
                       has_zero_points ? load_zero_points(&b, t, v) : all_floats(0), LANES);
        }
        const double input_sum = b.terms->sum;
        for (int i = 0; i < PANEL_COLUMNS; i++)
            totals[i] += scales[i] * (sums[i] - zero_points[i] * input_sum);
    }
}

static void precise_totals(const elk_narrow_product *p, double *out_totals)
{
    memset(out_totals, 0, PANEL_COLUMNS * sizeof *out_totals);
    if (p->format->bits == 4)
        add_precisely(p, out_totals, 4);
    else
        add_precisely(p, out_totals, 2);
}

static void init_level(elk_narrow_kernels *kernels)
{
    *kernels = (elk_narrow_kernels){PANEL_COLUMNS, product, precise_totals, hadamard};
}

#endif
