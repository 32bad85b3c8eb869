/* The operators that turn words and sparse features into numbers. */
#ifndef ELK_GRAPH_OPERATORS_LOOKUP_LOOKUP_H
#define ELK_GRAPH_OPERATORS_LOOKUP_LOOKUP_H

#include "graph/operators/operands.h"

extern const elk_operator_definition elk_sorted_lookup_operator, elk_sparse_embedding_operator,
    elk_lsh_projection_operator, elk_skip_gram_operator;

#endif
