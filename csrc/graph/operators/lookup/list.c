/* The list of operators that turn words and sparse features into numbers. */
#include "graph/operators/families.h"
#include "graph/operators/lookup/lookup.h"

const elk_operator_definition *const elk_lookup_operators[] = {
    &elk_sorted_lookup_operator,
    &elk_sparse_embedding_operator,
    &elk_lsh_projection_operator,
    &elk_skip_gram_operator,
    NULL,
};
