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

static void widen(const elk_elementwise_kernels *kernels, const void *values, elk_dtype dtype,
                  size_t count, float scale, float *reals)
{
    if (dtype == ELK_INT16)
        kernels->dequantize_words(scale, 0, values, reals, count);
    else
        kernels->dequantize(&(elk_byte_coding){scale, elk_flip(dtype), elk_flip(dtype)}, values,
                            reals, count);
}

static inline void rescale(float *reals, size_t count, float scale, float zero)
{
    for (size_t i = 0; i < count; i++) reals[i] = scale * (reals[i] - zero);
}

/* For elements that lie in one line of the last axis. `values` starts with the first of them. */
static void dequantize_in_line(const elk_elementwise_kernels *kernels, elk_dtype dtype,
                               const elk_blocks *blocks, const void *values, size_t first,
                               size_t count, float *reals)
{
    const elk_block_table *scales = &blocks->scales, *zero_points = &blocks->zero_points;
    const int last = blocks->shape.rank - 1;
    const size_t size = blocks->sizes[last];
    size_t scale_at = elk_block_index(blocks, scales, first);
    size_t zero_at = elk_block_index(blocks, zero_points, first);
    size_t run = size - first % (size_t)blocks->shape.dims[last] % size;
    const bool is_one_product = count <= run && elk_block_number(zero_points, zero_at) == 0;
    widen(kernels, values, dtype, count, is_one_product ? elk_block_number(scales, scale_at) : 1,
          reals);
    for (size_t done = 0; !is_one_product && done < count; done += run, run = size) {
        const size_t length = elk_min_size(run, count - done);
        const float scale = elk_block_number(scales, scale_at);
        const float zero = elk_block_number(zero_points, zero_at);
        if (length == ELK_USUAL_BLOCK)
            rescale(reals + done, ELK_USUAL_BLOCK, scale, zero);
        else
            rescale(reals + done, length, scale, zero);
        scale_at += scales->strides[last];
        zero_at += zero_points->strides[last];
    }
}

void elk_dequantize_blocks(const elk_elementwise_kernels *kernels, const elk_tensor *tensor,
                           const elk_blocks *blocks, const void *values, size_t first, size_t count,
                           float *out_reals)
{
    const size_t line = (size_t)blocks->shape.dims[blocks->shape.rank - 1];
    for (size_t at = first, length; at < first + count; at += length) {
        length = elk_min_size(elk_min_size(line - at % line, first + count - at), PIECE);
        uint8_t unpacked[PIECE + ELK_TENSOR_SLACK];
        const uint8_t *piece = unpacked;
        if (tensor->narrow_data)
            elk_tensor_unpack(tensor, at, length, unpacked);
        else
            piece = (const uint8_t *)values + at * elk_dtype_size(tensor->dtype);
        dequantize_in_line(kernels, tensor->dtype, blocks, piece, at, length,
                           out_reals + (at - first));
    }
}
