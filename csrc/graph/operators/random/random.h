/* The operators that give random numbers. */
#ifndef ELK_GRAPH_OPERATORS_RANDOM_H
#define ELK_GRAPH_OPERATORS_RANDOM_H

#include "graph/operator.h"

extern const elk_operator_definition elk_uniform_operator, elk_normal_operator,
    elk_multinomial_operator, elk_bit_generator_operator;

#endif
