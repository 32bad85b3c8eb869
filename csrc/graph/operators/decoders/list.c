/* The list of operators that decode a network's last layers. */
#include "graph/operators/decoders/decoders.h"
#include "graph/operators/families.h"

const elk_operator_definition *const elk_decoder_operators[] = {
    &elk_detection_operator,
    &elk_posenet_operator,
    &elk_suppression_operator,
    &elk_soft_suppression_operator,
    NULL,
};
