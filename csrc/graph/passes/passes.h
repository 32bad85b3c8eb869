/* The passes that make a plan, in their order. The tables' pass comes between the second and the
 * third. */
#ifndef ELK_GRAPH_PASSES_PASSES_H
#define ELK_GRAPH_PASSES_PASSES_H

#include "graph/plan.h"

/* Gives each node's outputs their shapes. Folds constants and resolves aliases. */
elk_status elk_plan_reshape(elk_plan *plan);

/* Removes the nodes whose results are not needed, and counts each value's readers. */
void elk_plan_prune(elk_plan *plan);

/* After the tables are fused, makes one step of each depthwise convolution and its neighbours. */
elk_status elk_plan_chain_layers(elk_plan *plan);

/* Gives each value and each node's scratch memory a place. */
elk_status elk_plan_place(elk_plan *plan);

#endif
