/* Plans and runs a 3-D convolution of NDHWC volumes, transposed or not, on the product kernel.
 *
 * The kernel reads windows where they lie, so the only copy is one of the input with its padding,
 * and there is none if no window leaves the input. */
#ifndef ELK_GRAPH_OPERATORS_MATRIX_VOLUME_PLAN_H
#define ELK_GRAPH_OPERATORS_MATRIX_VOLUME_PLAN_H

#include "graph/operators/matrix/volume_filter.h"
#include "graph/operators/numbers.h"

/* Tap t joins position i of the strided side to position `i * stride + t * dilation - padding` of
 * the other. The strided side is the output, or the input if the convolution is transposed. */
typedef struct elk_volume_axis {
    int64_t input, output, stride, dilation, padding;
} elk_volume_axis;

typedef struct elk_volume_layer {
    elk_volume_filter filter;
    elk_volume_axis axes[ELK_VOLUME_AXES];
    size_t batches;
    elk_real_range range;
    const void *packed;            /* NULL if the weights are packed on each run */
    size_t input, weights, biases; /* numbers of the step's inputs */
} elk_volume_layer;

/* For `reshape`, once the output has its shape and some elements. */
elk_status elk_volume_finish(elk_step *step, const elk_volume_layer *layer);

#endif
