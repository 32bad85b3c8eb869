/* Replacing chains of element-wise operators on 8-bit values by one look-up table. */
#ifndef ELK_GRAPH_PASSES_TABLES_H
#define ELK_GRAPH_PASSES_TABLES_H

#include "graph/plan.h"

/* If the output of a node that was just reshaped is a function of each element of one 8-bit value,
 * records that function. Makes the node a look-up in it if the output is 8-bit too. */
elk_status elk_tabulate(elk_plan *plan, elk_node *node);

/* After pruning, has the producer of a look-up's input apply the table, where it can. */
void elk_plan_fuse_tables(elk_plan *plan);

#endif
