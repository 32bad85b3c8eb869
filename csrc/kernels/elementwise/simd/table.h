/* The table of the vector element-wise kernels, for the level that includes it. */
#ifndef ELK_KERNELS_ELEMENTWISE_SIMD_TABLE_H
#define ELK_KERNELS_ELEMENTWISE_SIMD_TABLE_H

#include "kernels/elementwise/simd/area.h"
#include "kernels/elementwise/simd/argmax_pooling.h"
#include "kernels/elementwise/simd/bilinear.h"
#include "kernels/elementwise/simd/exponential.h"
#include "kernels/elementwise/simd/pointwise.h"
#include "kernels/elementwise/simd/search.h"
#include "kernels/elementwise/simd/words.h"

static const elk_elementwise_kernels vector_kernels = {
    .lookup = lookup,
    .quantize = quantize,
    .dequantize = dequantize,
    .quantize_words = quantize_words,
    .dequantize_words = dequantize_words,
    .widen_halves = widen_halves,
    .narrow_to_halves = narrow_to_halves,
    .map_floats = map_floats,
    .combine_floats = combine_floats,
    .combine_bytes = combine_bytes,
    .combine_words = combine_words,
    .rescale_words = rescale_words,
    .follow_curve = follow_curve,
    .follow_sigmoid = follow_sigmoid,
    .squash_words = squash_words,
    .sum_bytes = sum_bytes,
    .average_bytes = average_bytes,
    .largest_bytes = largest_bytes,
    .sum_words = sum_words,
    .average_words = average_words,
    .largest_words = largest_words,
    .reduce_floats = reduce_floats,
    .find_largest_floats = find_largest_floats,
    .unpool = unpool,
    .find_in_rows = find_in_rows,
    .find_in_columns = find_in_columns,
    .interpolate_uint8 = interpolate_uint8,
    .interpolate_int8 = interpolate_int8,
    .interpolate_int16 = interpolate_int16,
    .interpolate_floats = interpolate_floats,
    .softmax_bytes = softmax_bytes,
    .softmax_words = softmax_words,
    .softmax_floats = softmax_floats,
};

#endif
