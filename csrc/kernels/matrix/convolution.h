/* Whole convolutions, and matrix products as convolutions of 1 by 1, on the matrix kernels.
 *
 * The weights are laid out and packed once. A plan then serves each size of image.
 *
 * A plan cuts the layer into tasks: a band of output rows, by a range of panels. A task first
 * stages the band's input: it copies it with its padding and in the form that the kernels multiply,
 * so that they need no code for edges. Each output is summed in one order however the layer is cut.
 */
#ifndef ELK_KERNELS_MATRIX_CONVOLUTION_H
#define ELK_KERNELS_MATRIX_CONVOLUTION_H

#include "base/status.h"
#include "kernels/fixed_point.h"
#include "kernels/kernels.h"

/* Of a layer's packed weights, and of one task's staged input. */
#define ELK_MAX_CONVOLUTION_BYTES ((size_t)1 << 30)

/* Of all its tasks' staged input, which takes time to write. */
#define ELK_MAX_STAGED_BYTES (UINT64_C(1) << 36)

/* Tap t of output i is input `i * stride + t * dilation - padding`, or zero if there is none. */
typedef struct elk_axis {
    size_t input, output, taps, stride, dilation, padding;
} elk_axis;

/* The inputs that `outputs` adjacent outputs span. */
static inline uint64_t elk_axis_span(const elk_axis *axis, size_t outputs)
{
    return (uint64_t)(outputs - 1) * axis->stride + (uint64_t)(axis->taps - 1) * axis->dilation + 1;
}

/* What a layer multiplies, and what it makes of the sums. */
typedef enum elk_arithmetic {
    /* The input is uint8, int8 or float32, and the weights and the output have its type. */
    ELK_PLAIN,

    /* Float32 in and out, and int8 weights with no zero point. The input is quantized to 8 bits,
     * with a coding for each image or for each pixel. The latter needs taps and strides of 1. */
    ELK_HYBRID_BY_IMAGE,
    ELK_HYBRID_BY_PIXEL,

    /* All float32, but each input is first rounded to the steps of its image's coding. That gives
     * a hybrid layer's results from the float kernels. */
    ELK_ROUNDED_BY_IMAGE,

    /* The input and the weights are uint8, int8 or int16, and the output follows from the layer's
     * `rule`. An int16 input has no zero point. */
    ELK_WIDE,
} elk_arithmetic;

/* Images are NHWC. No size is 0 or above INT32_MAX, nor is the padding of an axis. */
typedef struct elk_convolution_layer {
    elk_dtype dtype; /* of the input */
    size_t batches;
    elk_axis y, x;
    size_t input_channels, output_channels, groups; /* `groups` divides both */
    int32_t input_zero_point, weight_zero_point;
    elk_output_stage stage;
    elk_arithmetic arithmetic;

    /* Only for ELK_WIDE. */
    elk_dtype weight_dtype;
    elk_sum_rule rule;

    /* Only for a matrix product that is ELK_HYBRID_BY_PIXEL, and whose weights are a dense row for
     * each output. Each call brings them, and only their scales and sums are packed. */
    bool borrows_weights;
} elk_convolution_layer;

static inline bool elk_is_hybrid(const elk_convolution_layer *layer)
{
    return layer->arithmetic == ELK_HYBRID_BY_IMAGE || layer->arithmetic == ELK_HYBRID_BY_PIXEL;
}

static inline bool elk_codes_images(const elk_convolution_layer *layer)
{
    return layer->arithmetic == ELK_HYBRID_BY_IMAGE || layer->arithmetic == ELK_ROUNDED_BY_IMAGE;
}

typedef struct elk_filter {
    /* The strides count elements. Taps are numbered line by line, and inputs within their group.
     * Where there are several of both, one tap's inputs follow on from the last's. */
    const void *weights;
    size_t output_stride, tap_stride, input_stride;

    /* One for each output channel. */
    const void *biases;                /* int32 or float; NULL for zeros */
    const elk_multiplier *multipliers; /* only for a layer that rescales integers */
    const float *scales;               /* only for a hybrid layer */

    bool has_long_biases; /* int64, only for ELK_RESCALE_64 */
} elk_filter;

/* How a layer's weights are packed, and in what form the kernels therefore take its input. */
typedef struct elk_weight_layout {
    size_t packed_bytes; /* which the caller provides, aligned to ELK_ALIGNMENT */

    elk_matrix_routines routines;
    size_t element_bytes, output_bytes; /* of one input and one result */
    elk_dtype weight_dtype;
    bool is_depthwise;
    size_t rolling_stride; /* for `depthwise_rolling`, or 0 */

    /* The staged input. */
    bool is_widened;     /* from 8-bit integers to int16, less the zero point */
    uint8_t flip;        /* exclusive-ored with each byte */
    int32_t staged_zero; /* the zero point, after that */

    /* The packed weights. With one byte each, they are multiplied by `weight_sign`, less their zero
     * point and less `weight_offset`, which the kernels make up for. */
    size_t runs, run_taps, run_steps;
    size_t group_columns; /* of a depthwise layer, whole pixels after which the panels repeat */
    size_t panel_columns, group_panels, panel_count, column_bytes, group_bytes;
    int32_t weight_sign, weight_offset;
} elk_weight_layout;

/* These two ignore the layer's batches and its axes' input, output and padding. The layout suits
 * any of those; `width_hint`, the likely width of the output or 0, only keeps it small. Fails with
 * ELK_UNSUPPORTED beyond the limits above. */
elk_status elk_convolution_lay_out(const elk_convolution_layer *layer, const elk_kernels *kernels,
                                   size_t width_hint, elk_weight_layout *out_layout);
void elk_convolution_pack(const elk_convolution_layer *layer, const elk_weight_layout *layout,
                          const elk_filter *filter, uint8_t *packed);

typedef struct elk_convolution {
    /* What the caller provides. Memory is aligned to ELK_ALIGNMENT. */
    size_t offset_count, scratch_bytes, task_count;
    size_t measure_count; /* 0 unless elk_codes_images(): see elk_convolution_measure() */

    elk_convolution_layer layer;
    elk_weight_layout layout;
    bool is_pointwise; /* then the layer is reshaped to one image, one pixel wide */

    /* The staged input. A depthwise layer sorts each line's pixels into one phase for each step of
     * its stride, so that the inputs of adjacent outputs are adjacent too. */
    bool is_staged;
    size_t pixel_bytes, phases, phase_pixels, phase_bytes, line_bytes, staged_bytes;
    size_t unpacked_offset; /* of the scratch memory for `product_unpacked` */

    size_t panel_count; /* those of the layout's that are used */
    size_t band_rows, image_bands, panel_parts;
    const uint32_t *run_offsets, *row_offsets;
} elk_convolution;

/* Fails with ELK_UNSUPPORTED for a layer beyond the limits above. */
elk_status elk_convolution_plan(const elk_convolution_layer *layer, const elk_weight_layout *layout,
                                int threads, elk_convolution *out_plan);

/* Completes the plan, which keeps `offsets`. */
void elk_convolution_set_offsets(elk_convolution *plan, uint32_t *offsets);

typedef struct elk_convolution_call {
    const elk_convolution *plan;
    const elk_kernels *kernels;
    const uint8_t *packed;
    const uint8_t *input; /* 64 bytes may be read after it */
    uint8_t *output;
    size_t output_stride;        /* bytes between pixels, which a depthwise layer has dense */
    const uint8_t *output_table; /* NULL, or what to store for each 8-bit result */
    elk_extremes *extremes;      /* room for the plan's `measure_count` */
    const uint8_t *weights;      /* if the layer borrows them; 64 bytes may be read after them */
} elk_convolution_call;

/* Finds the range of part of the input. Each of the plan's `measure_count` tasks must have ended
 * before the first of the others starts. */
void elk_convolution_measure(const elk_convolution_call *call, size_t task);

/* Tasks may run in any order, and at once if their scratch memory differs. */
void elk_convolution_run(const elk_convolution_call *call, size_t task, uint8_t *scratch);

#endif
