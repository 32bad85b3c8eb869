/* The list of element-wise, reducing, pooling, resizing and recurrent operators. */
#include "graph/operator.h"

const elk_operator_definition *const elk_arithmetic_operators[] = {
    NULL,
};
