/* The operators for weights of under a byte and for block-wise scales. */
#ifndef ELK_GRAPH_OPERATORS_NARROW_H
#define ELK_GRAPH_OPERATORS_NARROW_H

#include "graph/operator.h"

extern const elk_operator_definition elk_embedding_lookup_operator, elk_hadamard_rotation_operator;

/* DEQUANTIZE, for an input with `blocks`. */
elk_status elk_create_blockwise_dequantize(elk_step *step);
elk_status elk_reshape_blockwise_dequantize(elk_step *step);

#endif
