/* Dynamic-range quantization: int8 weights of a float32 operator, which become float32 at load. */
#ifndef ELK_GRAPH_OPERATORS_REAL_WEIGHTS_H
#define ELK_GRAPH_OPERATORS_REAL_WEIGHTS_H

#include "graph/operator.h"

/* Writes the reals that `count` values stand for, given the scales of `weights`, which has at least
 * one. The scales take turns, each for `run_length` values. */
static inline void elk_widen_weights(const elk_tensor *weights, const int8_t *values, size_t count,
                                     size_t run_length, float *out_reals)
{
    for (size_t run = 0; run < count / run_length; run++) {
        const size_t channel = run % weights->scale_count;
        const float scale = weights->scales[channel], zero = (float)weights->zero_points[channel];
        for (size_t i = run * run_length; i < (run + 1) * run_length; i++)
            out_reals[i] = scale * ((float)values[i] - zero);
    }
}

/* The `run_length` of the tensor's own data. */
static inline size_t elk_scale_run_length(const elk_tensor *weights)
{
    const int first = weights->scale_count > 1 ? weights->quantized_dimension + 1 : 0;
    return elk_shape_product(&weights->shape, first, weights->shape.rank);
}

#endif
