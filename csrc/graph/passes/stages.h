/* The second pass of a load: cuts a subgraph's operators into stages. */
#ifndef ELK_GRAPH_PASSES_STAGES_H
#define ELK_GRAPH_PASSES_STAGES_H

#include "graph/function.h"

/* Fills in the function's stages and slots, with copies of `operations` in `memory`. Its segments
 * are numbered from `*segment_count`, which is advanced. */
elk_status elk_cut_into_stages(elk_function *function, const elk_created_op *operations,
                               size_t operation_count, size_t variable_count, elk_region *memory,
                               size_t *segment_count);

#endif
