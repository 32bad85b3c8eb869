/* The list of custom operators. */
#include "graph/operators/custom/custom.h"

const elk_operator_definition *const elk_custom_operators[] = {
    &elk_detection_operator,
    &elk_posenet_operator,
    NULL,
};
