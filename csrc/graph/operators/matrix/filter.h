/* Checks the weights and biases of a convolution or a matrix product, and packs them.
 *
 * Constants are packed in `create`, once for all shapes. Those that the model computes from shapes
 * are packed in `reshape`, and any others on each run. So are the large weights of a 16-bit layer.
 */
#ifndef ELK_GRAPH_OPERATORS_MATRIX_FILTER_H
#define ELK_GRAPH_OPERATORS_MATRIX_FILTER_H

#include "graph/operators/matrix/request.h"
#include "graph/operators/weights.h"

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
 * biases are constants with elements, and are to be packed once. */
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
