/* The operators, by family. Each list ends with NULL. */
#ifndef ELK_GRAPH_OPERATORS_FAMILIES_H
#define ELK_GRAPH_OPERATORS_FAMILIES_H

#include "graph/operator.h"

extern const elk_operator_definition *const elk_matrix_operators[];
extern const elk_operator_definition *const elk_narrow_operators[];
extern const elk_operator_definition *const elk_elementwise_operators[];
extern const elk_operator_definition *const elk_reduce_operators[];
extern const elk_operator_definition *const elk_image_operators[];
extern const elk_operator_definition *const elk_recurrent_operators[];
extern const elk_operator_definition *const elk_movement_operators[];
extern const elk_operator_definition *const elk_indexing_operators[];
extern const elk_operator_definition *const elk_decoder_operators[];
extern const elk_operator_definition *const elk_control_operators[];
extern const elk_operator_definition *const elk_resource_operators[];
extern const elk_operator_definition *const elk_lookup_operators[];
extern const elk_operator_definition *const elk_signal_operators[];
extern const elk_operator_definition *const elk_random_operators[];

#endif
