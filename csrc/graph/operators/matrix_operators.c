/* The list of convolutions and matrix products. */
#include "graph/operator.h"

const elk_operator_definition *const elk_matrix_operators[] = {
    NULL,
};
