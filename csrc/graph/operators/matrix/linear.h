/* Plans and runs a layer of kernels/matrix/convolution.h. Each operator here is such a layer.
 */
#ifndef ELK_GRAPH_OPERATORS_MATRIX_LINEAR_H
#define ELK_GRAPH_OPERATORS_MATRIX_LINEAR_H

#include "graph/operators/matrix/filter.h"
#include "kernels/matrix/convolution_chain.h"

typedef struct elk_linear {
    elk_packed_layer layer;
    const elk_linear_filter *filter;
    size_t input_bytes, output_bytes; /* of one element of each tensor */

    /* In the shared scratch memory. A float16 layer has float32 copies of its input and output. */
    size_t extremes_offset, real_input_offset, real_output_offset;
} elk_linear;

/* Plans a layer whose sizes are all above 0, and fills in the step but for `run`. */
elk_status elk_linear_reshape(elk_step *step, const elk_linear_request *request,
                              elk_linear *out_linear);

/* After that: adds `bytes` to the step's shared scratch memory, and returns their offset. */
size_t elk_linear_reserve(elk_step *step, size_t bytes);

/* elk_linear_reshape() for an operator that is one layer from input 0 to output 0, and finishes the
 * step. The output, which has its shape, may have no elements. */
elk_status elk_linear_finish(elk_step *step, const elk_linear_request *request);

/* `packed` is from elk_filter_for_run(). */
void elk_linear_run(const elk_run *run, const elk_linear *linear, const uint8_t *packed,
                    const void *input, void *output);

#endif
