/* Which subgraphs an entry can reach. */
#ifndef ELK_GRAPH_CALL_GRAPH_H
#define ELK_GRAPH_CALL_GRAPH_H

#include "format/tflite/model.h"

/* Lists `root`, and every subgraph that it calls, directly or not. `out_subgraphs` has room for all
 * of the model's. */
elk_status elk_list_reachable(const elk_model *model, int32_t root, int32_t *out_subgraphs,
                              size_t *out_count);

#endif
