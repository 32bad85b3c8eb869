/* The padding, strides and dilations of a convolution, and where they put its window. */
#ifndef ELK_GRAPH_OPERATORS_MATRIX_WINDOW_H
#define ELK_GRAPH_OPERATORS_MATRIX_WINDOW_H

#include "graph/operators/matrix/request.h"

/* The axes of an image. Weights have their height and width in the same places. */
enum { ELK_NHWC_BATCH, ELK_NHWC_HEIGHT, ELK_NHWC_WIDTH, ELK_NHWC_CHANNELS, ELK_NHWC_RANK };

typedef struct elk_filter_window {
    int32_t padding; /* ELK_PADDING_... */
    int32_t y_stride, x_stride, y_dilation, x_dilation;
} elk_filter_window;

/* From the builtin options, where the dilations start at `dilation_field` or ELK_LINEAR_NONE. */
elk_filter_window elk_filter_window_of(const elk_step *step, int dilation_field);

elk_status elk_expect_filter_window(const elk_filter_window *window);

/* Fails unless the weights have four dimensions and some elements. */
elk_status elk_expect_filter(const elk_tensor *weights);

/* The part of an axis that does not depend on the image. */
elk_axis elk_filter_axis(const elk_step *step, const elk_filter_window *window, int dimension);

/* Completes `axis`, for an image that has zeros `before` and `after` it. A VALID window that is
 * larger than the image leaves no output, and fails if it is larger by two strides or more. */
elk_status elk_filter_slide(const elk_filter_window *window, int32_t input, int32_t before,
                            int32_t after, elk_axis *axis);

#endif
