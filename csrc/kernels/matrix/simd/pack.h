/* The kernels of every vector level that turn rows of weights into steps, written over the
 * primitives that the including file has defined (see level.h). */
#ifndef ELK_KERNELS_MATRIX_SIMD_PACK_H
#define ELK_KERNELS_MATRIX_SIMD_PACK_H

/* Lane i of `out[k]` is the four bytes at `rows[i] + at + 4 * k`. */
INLINE void load_transposed(const uint8_t *const rows[LANES], size_t at, vector out[4])
{
    UNROLLED (i, 4) out[i] = load_pieces(rows + i, at);
    transpose_fours(out);
}

/* Lanes beyond `count` repeat the last row. */
INLINE void point_to_rows(const uint8_t *first, size_t stride, size_t count,
                          const uint8_t *out_rows[LANES])
{
    if (count >= LANES) {
        UNROLLED (i, LANES) out_rows[i] = first + i * stride;
    } else {
        UNROLLED (i, LANES) out_rows[i] = first + elk_min_size((size_t)i, count - 1) * stride;
    }
}

INLINE void transpose_rows(const elk_weight_rows *shared, bool is_compact)
{
    const elk_weight_rows w = *shared;
    const uint8_t *rows[LANES];
    point_to_rows(w.rows, w.row_stride, w.count, rows);
    uint8_t *step = w.steps;
    for (size_t at = 0; at < w.bytes; at += ELK_PACKED_PIECE) {
        vector fours[4];
        load_transposed(rows, at, fours);
        UNROLLED (k, 4) {
            const int parts = is_compact ? 2 : 1;
            vector bytes = exclusive_or(fours[k], splat_8(w.flip));
            if (is_compact) bytes = as_two_steps(bytes);
            UNROLLED (part, parts) {
                store_part(step, bytes, part, parts, (size_t)(VECTOR_BYTES / parts));
                step += w.step_stride;
            }
        }
    }
}

static void pack_rows(const elk_weight_rows *weights)
{
    transpose_rows(weights, false);
}

INLINE void pack_compact_rows(const elk_weight_rows *weights)
{
    transpose_rows(weights, true);
}

#endif
