/* What convolutions and matrix products share: each is some layers of kernels/matrix/convolution.h.
 */
#ifndef ELK_GRAPH_OPERATORS_MATRIX_LINEAR_H
#define ELK_GRAPH_OPERATORS_MATRIX_LINEAR_H

#include "graph/operators/operands.h"
#include "kernels/matrix/convolution_chain.h"

#define ELK_TYPES_LINEAR (ELK_TYPES_8_BIT | ELK_TYPE(ELK_FLOAT32))

/* In every one of these operators, the weights are this input. */
enum { ELK_LINEAR_WEIGHTS = 1, ELK_LINEAR_NO_BIASES = -1 };

typedef struct elk_linear_request {
    /* The sizes, and the weights' strides. The rest of both comes from the tensors. */
    elk_convolution_layer layer;
    elk_filter filter;

    int input, biases; /* numbers of the step's inputs */
    int channel_axis;  /* of the weights; -1 if they cannot have a scale for each channel */
    int activation;
    bool is_convolution; /* the reference rounds their int8 multipliers differently */

    /* NULL, or constant weights to use in place of the tensor's: the tensor's channels, several
     * times over. */
    const void *rearranged_weights;

    size_t filter_count; /* filters, end to end in the weights; 0 means 1 */
} elk_linear_request;

typedef struct elk_linear {
    /* `packed` is every filter; or NULL if the one in use is packed into the start of the shared
     * scratch on each run. */
    elk_packed_layer layer;
    elk_filter filter; /* with the pointers that are known at load */
    int biases;
    size_t filter_bytes;
} elk_linear;

/* Checks the types and scales, packs what is constant, and fills in the step but for `run`. */
elk_status elk_linear_prepare(elk_step *step, const elk_linear_request *request,
                              elk_linear *out_linear);

/* The same for an operator that is one layer from input 0 to output 0, and finishes the step. */
elk_status elk_linear_finish(elk_step *step, const elk_linear_request *request);

/* Filter number `index`, packed. Valid until the next call. */
const uint8_t *elk_linear_filter(const elk_run *run, const elk_linear *linear, size_t index);

void elk_linear_run(const elk_run *run, const elk_linear *linear, const uint8_t *packed,
                    const void *input, void *output);

/* The sizes of `rows` by `depth` values times `depth` by `columns`. */
elk_convolution_layer elk_linear_product(size_t rows, size_t depth, size_t columns);

extern const elk_operator_definition elk_conv_2d, elk_depthwise_conv_2d, elk_transpose_conv,
    elk_fully_connected, elk_batch_matmul;

#endif
