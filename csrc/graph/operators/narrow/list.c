/* The list of operators that come with weights of under a byte. */
#include "graph/operators/families.h"
#include "graph/operators/narrow/narrow.h"

const elk_operator_definition *const elk_narrow_operators[] = {
    &elk_embedding_lookup_operator,
    &elk_hadamard_rotation_operator,
    NULL,
};
