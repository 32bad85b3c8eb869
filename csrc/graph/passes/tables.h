/* Replacing chains of element-wise operators on 8-bit values by one look-up table. */
#ifndef ELK_GRAPH_PASSES_TABLES_H
#define ELK_GRAPH_PASSES_TABLES_H

#include "graph/plan.h"

typedef struct elk_lookup {
    size_t count;
    const uint8_t *table;
} elk_lookup;

/* The `run` of a step whose parameters are an elk_lookup. Reads no slack. */
elk_status elk_run_lookup(const elk_run *run);

/* If the output of a node that was just prepared is a function of each element of one 8-bit value,
 * records that function. Makes the node a look-up in it if the output is 8-bit too. */
elk_status elk_tabulate(elk_graph *graph, elk_node *node);

/* After pruning, has the producer of a look-up's input apply the table, where it can. */
void elk_graph_fuse_tables(elk_graph *graph);

#endif
