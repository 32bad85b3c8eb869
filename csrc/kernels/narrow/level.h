/* The kernels of narrow.h, for every level. The including file first defines:
 *
 * TILE_ROWS, PANEL_VECTORS  the sums that its registers hold
 * partial                   a vector of sums, perhaps in lanes of 16 bits
 * PARTIAL_STEPS             the steps that a partial can take without overflow, or 0 for any number
 * begin_partial(sums)       a partial to go on from these sums
 * add_products(partial, weights, inputs)  adds four unsigned times four signed bytes to each lane
 * end_partial(sums, partial)              the new sums
 * load_short_scales(from)   a uint16_t in each lane
 * multiply_add(a, b, c)     a * b + c */
#ifndef ELK_KERNELS_NARROW_LEVEL_H
#define ELK_KERNELS_NARROW_LEVEL_H

#include "kernels/narrow/hadamard.h"

enum { PANEL_COLUMNS = PANEL_VECTORS * LANES, STEP_BYTES = PANEL_VECTORS * VECTOR_BYTES };
_Static_assert(ELK_NARROW_ROW_MULTIPLE % TILE_ROWS == 0, "tasks have whole tiles");
_Static_assert((int)PANEL_COLUMNS <= (int)ELK_MAX_PANEL_COLUMNS, "callers have room for a panel");

/* One block of a panel, and of the first row of a tile. */
typedef struct block {
    const uint8_t *header;
    const int8_t *input;
    const elk_block_terms *terms;
    size_t header_bytes, steps, input_stride, terms_stride;
} block;

INLINE block first_block(const elk_narrow_product *p, size_t row, int bits)
{
    const elk_narrow_format *format = p->format;
    const size_t input_stride = format->blocks * format->block_steps * (size_t)(32 / bits);
    return (block){.header = p->panel + PANEL_COLUMNS * sizeof(double),
                   .input = p->input + row * input_stride,
                   .terms = p->block_terms + row * format->blocks,
                   .header_bytes = PANEL_COLUMNS * elk_narrow_header_bytes(format),
                   .steps = format->block_steps,
                   .input_stride = input_stride,
                   .terms_stride = format->blocks};
}

INLINE void next_block(block *b, int bits)
{
    b->header += b->header_bytes + b->steps * STEP_BYTES;
    b->input += b->steps * (size_t)(32 / bits);
    b->terms++;
}

/* A single row has too few sums to hide the latency of a product, so it alternates between two
 * sets of them. */
INLINE int sets_for(int rows)
{
    return rows == 1 ? 2 : 1;
}

INLINE void add_step(const block *b, size_t step, partial partials[][PANEL_VECTORS], int rows,
                     int bits)
{
    const uint8_t *packed = b->header + b->header_bytes + step * STEP_BYTES;
    const int8_t *input = b->input + step * (size_t)(32 / bits);
    UNROLLED (plane, 8 / bits) {
        /* A full tile has no registers to keep the packed bytes in, so they are loaded again. */
        if (rows == TILE_ROWS) __asm__ volatile("" : "+r"(packed));
        uints weights[PANEL_VECTORS];
        UNROLLED (v, PANEL_VECTORS)
            weights[v] = load(packed + (size_t)v * VECTOR_BYTES) >> plane * bits &
                         0x01010101U * ((1U << bits) - 1);
        UNROLLED (r, rows) {
            uint32_t four;
            memcpy(&four, input + (size_t)r * b->input_stride + (size_t)plane * 4, sizeof four);
            partial *row = partials[r + plane % sets_for(rows)];
            UNROLLED (v, PANEL_VECTORS) row[v] = add_products(row[v], weights[v], all_uints(four));
        }
    }
}

/* The start of each row's block, plus its inputs times each column's weights. */
INLINE void sum_block(const block *b, uints sums[][PANEL_VECTORS], int rows, int bits)
{
    UNROLLED (r, rows)
        UNROLLED (v, PANEL_VECTORS)
            sums[r][v] = all_uints((uint32_t)b->terms[(size_t)r * b->terms_stride].start);
    size_t step = 0;
    do {
        partial partials[TILE_ROWS][PANEL_VECTORS];
        UNROLLED (r, rows * sets_for(rows))
            UNROLLED (v, PANEL_VECTORS)
                partials[r][v] = begin_partial(r < rows ? sums[r][v] : all_uints(0));
        const size_t end = PARTIAL_STEPS ? elk_min_size(step + PARTIAL_STEPS, b->steps) : b->steps;
        do add_step(b, step, partials, rows, bits);
        while (++step < end);
        UNROLLED (v, PANEL_VECTORS) {
            UNROLLED (r, rows) sums[r][v] = end_partial(sums[r][v], partials[r][v]);
            if (sets_for(rows) > 1) sums[0][v] += end_partial(all_uints(0), partials[1][v]);
        }
    } while (PARTIAL_STEPS && step < b->steps);
}

INLINE floats load_scales(const elk_narrow_format *format, const block *b, int v)
{
    if (!format->has_short_scales) return (floats)load(b->header + (size_t)v * VECTOR_BYTES);
    const uints shorts = load_short_scales(b->header + (size_t)v * VECTOR_BYTES / 2);
    return (floats)((shorts << ELK_SHORT_SCALE_SHIFT) + format->scale_base);
}

INLINE floats load_zero_points(const block *b, int v)
{
    return (floats)load(b->header + b->header_bytes - STEP_BYTES + (size_t)v * VECTOR_BYTES);
}

/* `is_plain`: there are neither zero points nor factors. */
INLINE void add_to_totals(const elk_narrow_product *p, const block *b, uints sums[][PANEL_VECTORS],
                          floats totals[][PANEL_VECTORS], int rows, bool is_plain)
{
    UNROLLED (v, PANEL_VECTORS) {
        const floats scales = load_scales(p->format, b, v);
        UNROLLED (r, rows) {
            const elk_block_terms *terms = &b->terms[(size_t)r * b->terms_stride];
            floats term = __builtin_convertvector((ints)sums[r][v], floats);
            if (!is_plain && p->format->has_zero_points)
                term = multiply_add(load_zero_points(b, v), all_floats(-(float)terms->sum), term);
            if (!is_plain && p->has_factors) term *= terms->factor;
            totals[r][v] = multiply_add(term, scales, totals[r][v]);
        }
    }
}

/* `bound` where `is_beyond`, so that NaN stays NaN. */
INLINE floats limit(floats value, ints is_beyond, float bound)
{
    return (floats)((is_beyond & (ints)all_floats(bound)) | (~is_beyond & (ints)value));
}

static void store_results(const elk_narrow_product *p, size_t first_row, size_t rows,
                          floats totals[][PANEL_VECTORS])
{
    const float low = p->low, high = p->high;
    for (size_t first = 0; first < p->columns; first += LANES) {
        double precise_sums[LANES];
        memcpy(precise_sums, p->panel + first * sizeof(double), sizeof precise_sums);
        float rounded_sums[LANES];
        for (int i = 0; i < LANES; i++) rounded_sums[i] = (float)precise_sums[i];
        const floats weight_sums = (floats)load(rounded_sums);
        const floats biases = p->biases ? (floats)load(p->biases + first) : all_floats(0);
        for (size_t r = 0; r < rows; r++) {
            const elk_row_terms terms = p->row_terms[first_row + r];
            floats value =
                multiply_add(weight_sums, all_floats(-terms.zero_point), totals[r][first / LANES]);
            value = multiply_add(value, all_floats(terms.scale), biases);
            value = limit(value, value < low, low);
            value = limit(value, value > high, high);
            store_some(p->output + (first_row + r) * p->output_stride + first, value,
                       p->columns - first);
        }
    }
}

INLINE void multiply_tile(const elk_narrow_product *p, size_t row, int rows, int bits)
{
    floats totals[TILE_ROWS][PANEL_VECTORS];
    UNROLLED (r, rows)
        UNROLLED (v, PANEL_VECTORS) totals[r][v] = all_floats(0);
    const bool is_plain = !p->format->has_zero_points && !p->has_factors;
    block b = first_block(p, row, bits);
    for (size_t left = p->format->blocks; left > 0; left--, next_block(&b, bits)) {
        uints sums[TILE_ROWS][PANEL_VECTORS];
        sum_block(&b, sums, rows, bits);
        if (is_plain)
            add_to_totals(p, &b, sums, totals, rows, true);
        else
            add_to_totals(p, &b, sums, totals, rows, false);
        /* The registers are for the sums, so a full tile's totals stay in memory. */
        if (rows == TILE_ROWS) __asm__("" : "+m"(totals));
    }
    store_results(p, row, (size_t)rows, totals);
}

INLINE void multiply_rows(const elk_narrow_product *p, int bits)
{
    size_t row = 0;
    for (; row + TILE_ROWS <= p->rows; row += TILE_ROWS) multiply_tile(p, row, TILE_ROWS, bits);
    for (; row + 2 <= p->rows; row += 2) multiply_tile(p, row, 2, bits);
    if (row < p->rows) multiply_tile(p, row, 1, bits);
}

static void product(const elk_narrow_product *p)
{
    if (p->format->bits == 4)
        multiply_rows(p, 4);
    else
        multiply_rows(p, 2);
}

INLINE void add_precisely(const elk_narrow_product *p, double *restrict totals, int bits)
{
    block b = first_block(p, 0, bits);
    for (size_t left = p->format->blocks; left > 0; left--, next_block(&b, bits)) {
        uints vectors[1][PANEL_VECTORS];
        sum_block(&b, vectors, 1, bits);
        const bool has_zero_points = p->format->has_zero_points;
        int32_t sums[PANEL_COLUMNS];
        float scales[PANEL_COLUMNS], zero_points[PANEL_COLUMNS];
        memcpy(sums, vectors, sizeof sums);
        UNROLLED (v, PANEL_VECTORS) {
            store_some(scales + (size_t)v * LANES, load_scales(p->format, &b, v), LANES);
            store_some(zero_points + (size_t)v * LANES,
                       has_zero_points ? load_zero_points(&b, v) : all_floats(0), LANES);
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
