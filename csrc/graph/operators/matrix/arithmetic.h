/* Decides from its tensors' types and scales how a convolution or a matrix product computes. */
#ifndef ELK_GRAPH_OPERATORS_MATRIX_ARITHMETIC_H
#define ELK_GRAPH_OPERATORS_MATRIX_ARITHMETIC_H

#include <string.h>

#include "base/memory.h"
#include "graph/operators/matrix/request.h"

static inline const elk_tensor *elk_linear_biases(const elk_step *step, const elk_linear_kind *kind)
{
    return kind->biases == ELK_LINEAR_NONE ? NULL : step->inputs[kind->biases];
}

/* The weights must have their rank. */
static inline int elk_linear_channel_axis(const elk_step *step, const elk_linear_kind *kind)
{
    const int rank = step->inputs[ELK_LINEAR_WEIGHTS]->shape.rank;
    return kind->channel_axis + (kind->channel_axis < 0 ? rank : 0);
}

/* Repeats the first `period` bytes, until there are `bytes`. */
static inline void elk_repeat_bytes(uint8_t *memory, size_t period, size_t bytes)
{
    for (size_t done = period; done < bytes; done *= 2)
        memcpy(memory + done, memory, elk_min_size(done, bytes - done));
}

/* Checks the types, the scales and the activation, none of which needs a shape. */
elk_status elk_linear_check(const elk_step *step, const elk_linear_kind *kind);

/* Completes the request's layer, but for the image. A float16 layer computes in float32. */
elk_status elk_linear_choose_arithmetic(const elk_step *step, elk_linear_request *request);

/* Of a completed request's scales or multipliers, if it needs either. */
size_t elk_linear_factor_bytes(const elk_linear_request *request);

/* Computes those in `memory`, and points `filter` to them. */
void elk_linear_set_factors(const elk_step *step, const elk_linear_request *request, void *memory,
                            elk_filter *filter);

#endif
