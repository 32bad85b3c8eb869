/* The padding, strides and dilations of a convolution, and where they put its window. */
#include "graph/operators/matrix/window.h"

/* The fields that begin the options of every convolution. */
enum { FIELD_PADDING, FIELD_STRIDE_W, FIELD_STRIDE_H };

elk_filter_window elk_filter_window_of(const elk_step *step, int dilation_field)
{
    const bool is_dilated = dilation_field != ELK_LINEAR_NONE;
    return (elk_filter_window){
        .padding = elk_table_int8(step->options, FIELD_PADDING, ELK_PADDING_SAME),
        .y_stride = elk_table_int32(step->options, FIELD_STRIDE_H, 0),
        .x_stride = elk_table_int32(step->options, FIELD_STRIDE_W, 0),
        .y_dilation = is_dilated ? elk_table_int32(step->options, dilation_field + 1, 1) : 1,
        .x_dilation = is_dilated ? elk_table_int32(step->options, dilation_field, 1) : 1,
    };
}

static elk_status expect_positive(int32_t stride, int32_t dilation)
{
    ELK_REQUIRE(stride > 0 && dilation > 0,
                "the stride is %d and the dilation %d; both must be positive", stride, dilation);
    return ELK_OK;
}

elk_status elk_expect_filter_window(const elk_filter_window *window)
{
    ELK_REQUIRE(window->padding == ELK_PADDING_SAME || window->padding == ELK_PADDING_VALID,
                "padding %d is unknown", window->padding);
    ELK_TRY(expect_positive(window->y_stride, window->y_dilation));
    return expect_positive(window->x_stride, window->x_dilation);
}

elk_status elk_expect_filter(const elk_tensor *weights)
{
    ELK_TRY(elk_expect_rank(weights, ELK_NHWC_RANK, ELK_NHWC_RANK));
    ELK_REQUIRE(weights->count > 0, "its weights have the shape %s, with no elements",
                elk_shape_text(&weights->shape).text);
    return ELK_OK;
}

elk_axis elk_filter_axis(const elk_step *step, const elk_filter_window *window, int dimension)
{
    const bool is_y = dimension == ELK_NHWC_HEIGHT;
    return (elk_axis){.taps = (size_t)step->inputs[ELK_LINEAR_WEIGHTS]->shape.dims[dimension],
                      .stride = (size_t)(is_y ? window->y_stride : window->x_stride),
                      .dilation = (size_t)(is_y ? window->y_dilation : window->x_dilation)};
}

elk_status elk_filter_slide(const elk_filter_window *window, int32_t input, int32_t before,
                            int32_t after, elk_axis *axis)
{
    const int64_t stride = (int64_t)axis->stride, extent = (int64_t)elk_axis_span(axis, 1);
    const int64_t size = (int64_t)input + before + after;
    const int64_t output =
        (size - (window->padding == ELK_PADDING_SAME ? 1 : extent) + stride) / stride;
    ELK_REQUIRE(extent <= INT32_MAX && output >= 0,
                "the filter spans %lld pixels of an image of %lld", (long long)extent,
                (long long)size);
    const int64_t missing = (output - 1) * stride + extent - size;
    axis->input = (size_t)input;
    axis->output = (size_t)output;
    axis->padding = (size_t)(before + (missing > 0 ? missing / 2 : 0));
    return ELK_OK;
}
