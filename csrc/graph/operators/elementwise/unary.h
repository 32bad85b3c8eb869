/* The description of a function of one value, which its float and quantized forms share. */
#ifndef ELK_GRAPH_OPERATORS_ELEMENTWISE_UNARY_H
#define ELK_GRAPH_OPERATORS_ELEMENTWISE_UNARY_H

#include "graph/operators/numbers.h"

typedef struct elk_unary {
    elk_float_map kernel;
    float (*real)(float); /* instead, unless it is NULL */
} elk_unary;

/* Ends `create` for a step whose input is quantized, with a table of all its results. */
elk_status elk_create_quantized_unary(elk_step *step, const elk_unary *function);

#endif
