/* The table of the vector element-wise kernels, for the level that includes it. */
#ifndef ELK_KERNELS_ELEMENTWISE_SIMD_TABLE_H
#define ELK_KERNELS_ELEMENTWISE_SIMD_TABLE_H

#include "kernels/elementwise/simd/area.h"
#include "kernels/elementwise/simd/bilinear.h"
#include "kernels/elementwise/simd/exponential.h"
#include "kernels/elementwise/simd/pointwise.h"
#include "kernels/elementwise/simd/search.h"

static const elk_elementwise_kernels vector_kernels = {
    .lookup = lookup,
    .quantize = quantize,
    .dequantize = dequantize,
    .map_floats = map_floats,
    .combine_floats = combine_floats,
    .combine_bytes = combine_bytes,
    .squash_words = squash_words,
    .sum_bytes = sum_bytes,
    .average_bytes = average_bytes,
    .largest_bytes = largest_bytes,
    .reduce_floats = reduce_floats,
    .find_in_rows = find_in_rows,
    .find_in_columns = find_in_columns,
    .interpolate_uint8 = interpolate_uint8,
    .interpolate_int8 = interpolate_int8,
    .interpolate_floats = interpolate_floats,
    .softmax_bytes = softmax_bytes,
    .softmax_floats = softmax_floats,
};

#endif
