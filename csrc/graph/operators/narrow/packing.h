/* Packs quantized matrices into the panels of kernels/narrow/narrow.h.
 *
 * Weights of 8 or 16 bits are cut into digits of 4. Each digit of a block becomes a block of its
 * own, whose scale is 16 times that of the digit below. */
#ifndef ELK_GRAPH_OPERATORS_NARROW_PACKING_H
#define ELK_GRAPH_OPERATORS_NARROW_PACKING_H

#include "graph/operator.h"
#include "kernels/narrow/narrow.h"

/* The matrices in the last two dimensions of a tensor. */
typedef struct elk_narrow_weights {
    elk_tensor tensor;
    elk_blocks blocks;
    int depth_axis;
    size_t columns, depth, column_stride, depth_stride; /* the strides count elements */

    size_t block_length, digits;
    elk_narrow_format format;
    size_t panel_columns, panel_bytes, matrix_bytes;
    const uint8_t *packed; /* every matrix, or NULL if the weights are not a constant */
} elk_narrow_weights;

/* What a digit of 0 is stored as. Only the top digit of a signed type can be negative. */
static inline int32_t elk_digit_offset(const elk_narrow_weights *weights, size_t digit)
{
    const bool is_signed = weights->tensor.dtype != ELK_UINT8 && digit + 1 == weights->digits;
    return is_signed ? 1 << (weights->format.bits - 1) : 0;
}

/* For `create`: lays out a tensor that has elements, and packs it if it is a constant. The steps
 * that use one constant in one way share the result. Blocks are no longer than `longest_block`, if
 * that is not 0; it must then divide the tensor's own. */
elk_status elk_narrow_weights_create(elk_step *step, const elk_tensor *tensor, int depth_axis,
                                     size_t longest_block, const elk_narrow_weights **out_weights);

/* Fills `matrix_bytes`, which start as zeros. `values` are the tensor's, unless it has
 * `narrow_data`. */
void elk_narrow_pack(const elk_narrow_weights *weights, const void *values, size_t matrix,
                     uint8_t *out_packed);

#endif
