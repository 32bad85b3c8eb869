/* MediaPipe's pooling operators. */
#ifndef ELK_GRAPH_OPERATORS_IMAGE_ARGMAX_POOLING_H
#define ELK_GRAPH_OPERATORS_IMAGE_ARGMAX_POOLING_H

#include "graph/operator.h"

extern const elk_operator_definition elk_argmax_pooling_operator, elk_unpooling_operator;

#endif
