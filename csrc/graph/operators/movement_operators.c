/* The list of operators that move elements without computing on them. */
#include "graph/operator.h"

const elk_operator_definition *const elk_movement_operators[] = {
    NULL,
};
