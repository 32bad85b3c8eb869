/* Reading a quantized tensor of any width, whether its scales are by tensor, channel or block. */
#ifndef ELK_GRAPH_OPERATORS_NARROW_BLOCKS_H
#define ELK_GRAPH_OPERATORS_NARROW_BLOCKS_H

#include "graph/operators/numbers.h"

/* Loops over short blocks are unrolled for this length, which most models have. */
enum { ELK_USUAL_BLOCK = 32 };

/* The tensor's quantization as blocks, none of them longer than the tensor. It must have `blocks`,
 * or scales that fit its shape. */
elk_blocks elk_blocks_of(const elk_tensor *tensor);

static inline float elk_block_number(const elk_block_table *table, size_t index)
{
    if (!table->data) return 0;
    switch (table->dtype) {
    case ELK_FLOAT32: return ((const float *)table->data)[index];
    case ELK_FLOAT16: return elk_half_to_float(((const uint16_t *)table->data)[index]);
    case ELK_BFLOAT16: {
        const uint32_t bits = (uint32_t)((const uint16_t *)table->data)[index] << 16;
        float number;
        memcpy(&number, &bits, sizeof number);
        return number;
    }
    default: return (float)elk_integer_at(table->data, table->dtype, index);
    }
}

/* The index in `table` for the element with this index in the tensor. */
size_t elk_block_index(const elk_blocks *blocks, const elk_block_table *table, size_t element);

/* Writes the reals that `count` elements stand for, from number `first`. `values` are the tensor's,
 * unless it has `narrow_data`. */
void elk_dequantize_blocks(const elk_elementwise_kernels *kernels, const elk_tensor *tensor,
                           const elk_blocks *blocks, const void *values, size_t first, size_t count,
                           float *out_reals);

#endif
