/* Checks the weights and biases of a convolution or a matrix product, and packs them.
 *
 * Constants are packed in `create`, once for all shapes. Those that the model computes from shapes
 * are packed in `reshape`, and any others on each run. */
#ifndef ELK_GRAPH_OPERATORS_MATRIX_FILTER_H
#define ELK_GRAPH_OPERATORS_MATRIX_FILTER_H

#include "graph/operators/weights.h"
#include "kernels/matrix/convolution.h"

/* In every one of these operators, the weights are this input. */
enum { ELK_LINEAR_WEIGHTS = 1 };

/* For an input or a field that an operator does not have. */
enum { ELK_LINEAR_NONE = -1 };

/* What is the same for every use of an operator. */
typedef struct elk_linear_kind {
    int input, biases;      /* numbers of the step's inputs */
    int channel_axis;       /* the weights' axis of outputs; from the end if negative */
    int activation_field;   /* of the options */
    bool is_convolution;    /* the reference rounds their signed multipliers differently */
    int bias_type_field;    /* of the options; 0 if they have none */
    uint32_t wider_outputs; /* the types that an 8-bit input may give, besides its own */
} elk_linear_kind;

/* The taps and strides of a transposed convolution, whose weights are rearranged for an ordinary
 * one that computes a block of pixels at a time. All 0 for any other operator. */
typedef struct elk_blocking {
    size_t y_taps, x_taps, y_stride, x_stride;
} elk_blocking;

enum { ELK_SHUFFLED_ROWS = 4, ELK_SHUFFLED_DEPTH = 16 };

/* One use of an operator. The operator fills in only the layer's sizes and the filter's strides. */
typedef struct elk_linear_request {
    const elk_linear_kind *kind;
    elk_convolution_layer layer;
    elk_filter filter;
    elk_blocking blocking;
    size_t matrix_count; /* filters, end to end in the weights */
    size_t width_hint;   /* see elk_convolution_lay_out() */
    bool is_shuffled;    /* the weights are in blocks of 4 by 16, with their top bits flipped */
} elk_linear_request;

typedef struct elk_linear_filter {
    elk_linear_request request; /* completed from the tensors */
    elk_weight_layout layout;
    const uint8_t *packed; /* every matrix; NULL if they are packed on each run */

    /* For packing. The workspace has the widened weights, the rearranged ones and the biases. */
    elk_widening widening; /* with a count of 0 unless the weights are widened */
    size_t channels;       /* the tensor's output channels */
    elk_dtype weight_dtype, bias_dtype;
    size_t rearranged_offset, biases_offset, workspace_bytes;
} elk_linear_filter;

/* For `create`: checks types, scales and the activation. Sets `*out_can_pack` if the weights and
 * biases are constants with elements. */
elk_status elk_filter_check(const elk_step *step, const elk_linear_kind *kind, bool *out_can_pack);

/* For `create`: packs them, and keeps the result in `created`. The request needs no image sizes. */
elk_status elk_filter_create(elk_step *step, const elk_linear_request *request);

/* For `reshape`: the filter from `create` if it serves, or else a new one. If that is not packed,
 * the step's shared scratch memory is set to what elk_filter_for_run() needs. */
elk_status elk_filter_reshape(elk_step *step, const elk_linear_request *request,
                              const elk_linear_filter **out_filter);

/* Matrix number `index`, packed. Valid until the next call. */
const uint8_t *elk_filter_for_run(const elk_run *run, const elk_linear_filter *filter,
                                  size_t index);

#endif
