/* The forms of the operators on two tensors that have files of their own. */
#ifndef ELK_GRAPH_OPERATORS_ELEMENTWISE_BINARY_H
#define ELK_GRAPH_OPERATORS_ELEMENTWISE_BINARY_H

#include "graph/operators/numbers.h"

#define ELK_ZERO_DIVISOR "a divisor is zero"

/* Each ends `create`, and clamps the results to `range`. The first ignores scales, and computes
 * the operator with this `code`. */
elk_status elk_create_integer_binary(elk_step *step, int32_t code, elk_integer_range range);
elk_status elk_create_quantized_binary(elk_step *step, elk_operation operation,
                                       elk_integer_range range);

#endif
