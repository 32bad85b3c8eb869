/* The list of custom operators. */
#include "graph/operator.h"

const elk_operator_definition *const elk_custom_operators[] = {
    NULL,
};
