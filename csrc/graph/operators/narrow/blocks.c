/* Reading a quantized tensor of any width, whether its scales are by tensor, channel or block. */
#include "graph/operators/narrow/blocks.h"

#include "base/memory.h"

/* Elements are unpacked this many at a time, on the stack. */
enum { PIECE = 1024 };

static elk_blocks channels_as_blocks(const elk_tensor *tensor)
{
    const size_t count = tensor->scale_count;
    elk_blocks blocks = {
        .shape = tensor->shape,
        .scales = {.data = tensor->scales, .dtype = ELK_FLOAT32, .count = count},
        .zero_points = {.data = tensor->zero_points, .dtype = ELK_INT32, .count = count},
    };
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        const bool varies = count > 1 && axis == tensor->quantized_dimension;
        blocks.sizes[axis] = varies ? 1 : SIZE_MAX;
        blocks.scales.strides[axis] = blocks.zero_points.strides[axis] = varies;
    }
    return blocks;
}

elk_blocks elk_blocks_of(const elk_tensor *tensor)
{
    elk_blocks blocks = tensor->blocks ? *tensor->blocks : channels_as_blocks(tensor);
    for (int axis = 0; axis < blocks.shape.rank; axis++) {
        const size_t whole = elk_max_size((size_t)blocks.shape.dims[axis], 1);
        const bool varies = blocks.scales.strides[axis] || blocks.zero_points.strides[axis];
        blocks.sizes[axis] = varies ? elk_min_size(blocks.sizes[axis], whole) : whole;
    }
    return blocks;
}

float elk_block_number(const elk_block_table *table, size_t index)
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

size_t elk_block_index(const elk_blocks *blocks, const elk_block_table *table, size_t element)
{
    size_t index = 0;
    for (int axis = blocks->shape.rank; axis-- > 0;) {
        const size_t length = (size_t)blocks->shape.dims[axis];
        if (table->strides[axis])
            index += element % length / blocks->sizes[axis] * table->strides[axis];
        element /= length;
    }
    return index;
}

/* Compilers vectorize these loops. */
static void dequantize_run(const void *restrict values, elk_dtype dtype, size_t count, float scale,
                           float zero, float *restrict reals)
{
    const int8_t *signed_bytes = values;
    const uint8_t *bytes = values;
    const int16_t *shorts = values;
    if (dtype == ELK_INT8)
        for (size_t i = 0; i < count; i++) reals[i] = scale * ((float)signed_bytes[i] - zero);
    else if (dtype == ELK_UINT8)
        for (size_t i = 0; i < count; i++) reals[i] = scale * ((float)bytes[i] - zero);
    else
        for (size_t i = 0; i < count; i++) reals[i] = scale * ((float)shorts[i] - zero);
}

/* For elements that lie in one line of the last axis. `values` starts with the first of them. */
static void dequantize_in_line(elk_dtype dtype, const elk_blocks *blocks, const uint8_t *values,
                               size_t first, size_t count, float *reals)
{
    const int last = blocks->shape.rank - 1;
    const size_t size = blocks->sizes[last], element_bytes = elk_dtype_size(dtype);
    size_t scale = elk_block_index(blocks, &blocks->scales, first);
    size_t zero = elk_block_index(blocks, &blocks->zero_points, first);
    size_t run = size - first % (size_t)blocks->shape.dims[last] % size;
    for (size_t done = 0; done < count; done += run, run = size) {
        dequantize_run(values + done * element_bytes, dtype, elk_min_size(run, count - done),
                       elk_block_number(&blocks->scales, scale),
                       elk_block_number(&blocks->zero_points, zero), reals + done);
        scale += blocks->scales.strides[last];
        zero += blocks->zero_points.strides[last];
    }
}

void elk_dequantize_blocks(const elk_tensor *tensor, const elk_blocks *blocks, const void *values,
                           size_t first, size_t count, float *out_reals)
{
    const size_t line = (size_t)blocks->shape.dims[blocks->shape.rank - 1];
    for (size_t at = first, length; at < first + count; at += length) {
        length = elk_min_size(elk_min_size(line - at % line, first + count - at), PIECE);
        uint8_t unpacked[PIECE];
        const uint8_t *piece = unpacked;
        if (tensor->narrow_data)
            elk_tensor_unpack(tensor, at, length, unpacked);
        else
            piece = (const uint8_t *)values + at * elk_dtype_size(tensor->dtype);
        dequantize_in_line(tensor->dtype, blocks, piece, at, length, out_reals + (at - first));
    }
}
