/* How a convolution or a matrix product describes the layer that it wants. */
#ifndef ELK_GRAPH_OPERATORS_MATRIX_REQUEST_H
#define ELK_GRAPH_OPERATORS_MATRIX_REQUEST_H

#include "graph/operator.h"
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

#endif
