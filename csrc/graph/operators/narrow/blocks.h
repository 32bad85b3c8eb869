/* Reading a quantized tensor of any width, whether its scales are by tensor, channel or block. */
#ifndef ELK_GRAPH_OPERATORS_NARROW_BLOCKS_H
#define ELK_GRAPH_OPERATORS_NARROW_BLOCKS_H

#include "graph/operators/numbers.h"

/* The tensor's quantization as blocks, none of them longer than the tensor. It must have `blocks`,
 * or scales that fit its shape. */
elk_blocks elk_blocks_of(const elk_tensor *tensor);

float elk_block_number(const elk_block_table *table, size_t index);

/* The index in `table` for the element with this index in the tensor. */
size_t elk_block_index(const elk_blocks *blocks, const elk_block_table *table, size_t element);

/* Writes the reals that `count` elements stand for, from number `first`. `values` are the tensor's,
 * unless it has `narrow_data`. */
void elk_dequantize_blocks(const elk_tensor *tensor, const elk_blocks *blocks, const void *values,
                           size_t first, size_t count, float *out_reals);

#endif
