/* The first pass of a load: checks how a subgraph is wired, computes its constants, and calls each
 * operator's `create`. */
#ifndef ELK_GRAPH_PASSES_CREATE_H
#define ELK_GRAPH_PASSES_CREATE_H

#include "graph/step_builder.h"

/* `operations` are the subgraph's, in order, with only what the file says of them. Those that are
 * left to run are moved to the front, and `*count` becomes their number. Fills in the function's
 * constants and the `variable` of its places. */
elk_status elk_create_operations(elk_function *function, elk_created_op *operations, size_t *count,
                                 const elk_build_context *context, elk_creation *creation,
                                 elk_budget *budget);

#endif
