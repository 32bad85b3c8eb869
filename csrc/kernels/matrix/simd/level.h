/* Builds one level's matrix kernels from its primitives, which the including file has defined:
 *
 *   vector, VECTOR_BYTES, LANES     a register; its bytes, and its 32-bit lanes
 *   PANEL_VECTORS, SUM_REGISTERS    the width of a panel, and how many sums a tile may hold
 *   WEIGHT_BYTES, SIGNED_BYTES, PLANAR                                  see elk_panel_format
 *   load, store, splat_8, splat_32, exclusive_or, add_32, min_32, max_32, clamp_real
 *   pinned(v)                              v, as something that the compiler cannot see into
 *   store_part(output, v, i, n, count)     the first `count` bytes of part i of n
 *   load_step, add_step, add_real_step     one step of a row, times a vector of weights
 *   interleave(taps, v)                    vector v of a depthwise step's inputs
 *   add_products, add_real_products        lane by lane
 *   add_some_products(..., n)              the same, where only the first n weights of a lane count
 *   rescale                                elk_rescale()
 *   make_rescaler, rescale_quickly         the same but for results that are then clamped, from
 *                                          LOWEST_QUICK_EXPONENT to HIGHEST_QUICK_EXPONENT
 *   bounds, make_bounds, narrow            four vectors to clamped bytes, undoing `interleave`
 *   in_order                               after `narrow`, for vectors that were not interleaved
 *   narrow_to_words                        two vectors to int16, in order
 *   load_byte_weights                      int8 weights, as a vector for add_step or add_products
 *   store_largest_lanes                    the largest lane of each of two vectors
 *   load_pieces(rows, at)                  16 bytes from each of rows 0, 4, 8 and so on
 *   transpose_fours                        four vectors, within each 16 bytes
 *   as_step                                four bytes for each column, as a step
 *   as_two_steps                           four bytes for each column, as two compact steps
 *   widen_words                            half a vector of int16 as int32
 *   look_up                                optional, as a macro: bytes through a table
 *   widen_bytes                            with 2-byte weights: half a vector of bytes as int16
 *   store_lane_sums                        with 1-byte weights: the totals of four vectors */
#ifndef ELK_KERNELS_MATRIX_SIMD_LEVEL_H
#define ELK_KERNELS_MATRIX_SIMD_LEVEL_H

#include "kernels/matrix/simd/lanes.h"

/* How a panel's sums are rescaled. Under RECTIFIED, negative results are all clamped to the zero
 * point, so it does not matter how they round. */
typedef enum rescaling { RECTIFIED, SIGNED, UNUSUAL } rescaling;

/* A panel's output stage, as vectors. */
typedef struct finisher {
    rescaler rescalers[ELK_DEPTHWISE_VECTORS];
    bounds bounds;
    const uint8_t *mantissas, *exponents;
    rescaling rescaling;
} finisher;

/* Enough for any panel. A larger tile would not be faster. */
INLINE void prepare_plain_finisher(const uint8_t *panel, int vectors, const elk_output_stage *stage,
                                   finisher *out)
{
    out->mantissas = panel_vector(panel, vectors, ELK_PANEL_MANTISSAS, 0);
    out->exponents = panel_vector(panel, vectors, ELK_PANEL_EXPONENTS, 0);
    out->bounds = make_bounds(stage);
    out->rescaling = UNUSUAL;
}

INLINE void prepare_finisher(const uint8_t *panel, int vectors, const elk_output_stage *stage,
                             finisher *out)
{
    prepare_plain_finisher(panel, vectors, stage, out);
    UNROLLED (v, vectors)
        out->rescalers[v] = make_rescaler(load(out->mantissas + v * VECTOR_BYTES),
                                          load(out->exponents + v * VECTOR_BYTES));
    const int32_t *exponents = (const int32_t *)out->exponents;
    int unusual = 0;
    for (int i = 0; i < vectors * LANES; i++)
        unusual |= (exponents[i] < LOWEST_QUICK_EXPONENT) | (exponents[i] > HIGHEST_QUICK_EXPONENT);
    if (!unusual) out->rescaling = stage->low == stage->zero_point ? RECTIFIED : SIGNED;
}

/* `how` equals the finisher's mode, and is a constant so that the compiler can specialise. */
INLINE vector rescale_vector(vector sums, const finisher *f, int v, rescaling how)
{
    if (how != UNUSUAL) return rescale_quickly(sums, &f->rescalers[v], how == RECTIFIED);
    return rescale(sums, load(f->mantissas + v * VECTOR_BYTES),
                   load(f->exponents + v * VECTOR_BYTES));
}

#include "kernels/matrix/simd/depthwise.h"
#include "kernels/matrix/simd/pack.h"
#include "kernels/matrix/simd/product.h"
#include "kernels/matrix/simd/quantize.h"

/* These build on those. */
#include "kernels/matrix/simd/unpacked.h"
#if WEIGHT_BYTES == 2
#include "kernels/matrix/simd/wide.h"
#endif

static void product_hybrid(const elk_product *product)
{
    multiply(product, HYBRID_TILE);
}

static void product_quantized(const elk_product *product)
{
    multiply(product, QUANTIZED_TILE);
}

static void gather(uint8_t *output, const uint8_t *input, size_t count, size_t bytes, size_t stride,
                   uint8_t flip)
{
    const vector flips = splat_8(flip);
    for (; count > 0; count--, output += bytes, input += stride) {
        size_t at = 0;
        do {
            store(output + at, exclusive_or(load(input + at), flips));
            at += VECTOR_BYTES;
        } while (at < bytes);
    }
}

#if WEIGHT_BYTES == 1

/* Each run is `whole_bytes` of whole vectors, and then the bytes that are 1 in `last_ones`. */
INLINE void sum_four_rows(const elk_product *p, const uint32_t row_offsets[4], size_t runs,
                          size_t whole_bytes, vector last_ones, int32_t factor, int32_t *out_terms)
{
    vector sums[4];
    UNROLLED (r, 4) sums[r] = splat_32(0);
    for (size_t run = 0; run < runs; run++) {
        const uint8_t *at = p->input + p->run_offsets[run];
        for (const uint8_t *end = at + whole_bytes; at < end; at += VECTOR_BYTES) {
            UNROLLED (r, 4) sums[r] = add_products(sums[r], load(at + row_offsets[r]), splat_8(1));
        }
        UNROLLED (r, 4) sums[r] = add_products(sums[r], load(at + row_offsets[r]), last_ones);
    }
    UNROLLED (r, 4) sums[r] = pinned(sums[r]);
    store_lane_sums(out_terms, sums, factor);
}

static void sum_rows(const elk_product *shared, int32_t factor, int32_t *out_terms)
{
    const elk_product p = *shared;
    const size_t whole_bytes = (p.run_bytes - 1) / VECTOR_BYTES * VECTOR_BYTES;
    const vector last_ones = first_bytes(splat_8(1), p.run_bytes - whole_bytes);
    size_t row = 0;
    /* For the short rows of a narrow pointwise layer, the inner loops are most of the cost. */
    for (; p.runs == 1 && whole_bytes == 0 && row + 4 <= p.rows; row += 4)
        sum_four_rows(&p, p.row_offsets + row, 1, 0, last_ones, factor, out_terms + row);
    for (; row + 4 <= p.rows; row += 4)
        sum_four_rows(&p, p.row_offsets + row, p.runs, whole_bytes, last_ones, factor,
                      out_terms + row);
    if (row == p.rows) return;
    uint32_t rest[4];
    UNROLLED (r, 4) rest[r] = p.row_offsets[elk_min_size(row + r, p.rows - 1)];
    sum_four_rows(&p, rest, p.runs, whole_bytes, last_ones, factor, out_terms + row);
}

#else

static void widen(int16_t *output, const uint8_t *input, size_t count, uint8_t flip, uint8_t zero)
{
    for (size_t at = 0; at < count; at += VECTOR_BYTES / 2)
        store(output + at, widen_bytes(input + at, flip, zero));
}

static void product_real(const elk_product *product)
{
    multiply(product, REAL_TILE);
}

#endif

static elk_panel_format format_of(size_t weight_bytes, bool is_compact)
{
    return (elk_panel_format){
        LANES, PANEL_VECTORS, weight_bytes, SIGNED_BYTES, PLANAR && weight_bytes == 2, is_compact};
}

static void init_level(elk_matrix_kernels *kernels)
{
    kernels->quantized = (elk_matrix_routines){
        .format = format_of(WEIGHT_BYTES, false),
        .product = product_quantized,
        .depthwise = depthwise_quantized,
        .depthwise_rolling = depthwise_rolling,
        .most_rolled_side = MOST_SIDE,
        .pack_rows = WEIGHT_BYTES == 1 ? pack_rows : NULL,
    };
    kernels->hybrid = (elk_matrix_routines){
        .format = format_of(WEIGHT_BYTES, WEIGHT_BYTES == 2),
        .product = product_hybrid,
        .pack_rows = WEIGHT_BYTES == 1 ? pack_rows : pack_compact_rows,
    };
    kernels->product_unpacked = product_unpacked;
    kernels->measure = measure;
    kernels->quantize = quantize;
    kernels->round_to_coding = round_to_coding;
    kernels->gather = gather;
#if WEIGHT_BYTES == 1
    /* A dot-product level keeps the float and 16-bit kernels of the one below it. */
    kernels->sum_rows = sum_rows;
#else
    kernels->widen = widen;
    kernels->real = (elk_matrix_routines){format_of(sizeof(float), false), product_real,
                                          .depthwise = depthwise_real, .pack_rows = pack_rows};
    kernels->wide_by_bytes =
        (elk_matrix_routines){format_of(2, true), product_by_bytes, .pack_rows = pack_compact_rows};
    kernels->wide_by_words = (elk_matrix_routines){format_of(2, false), product_by_words,
                                                   .pack_rows = PLANAR ? NULL : pack_rows};
    kernels->wide_depthwise =
        (elk_matrix_routines){format_of(sizeof(int32_t), false), .depthwise = depthwise_wide};
#endif
}

#endif
