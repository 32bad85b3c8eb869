/* A parallel loop over an operator's independent items. Small loops stay on one thread. */
#ifndef ELK_GRAPH_OPERATORS_PARALLEL_H
#define ELK_GRAPH_OPERATORS_PARALLEL_H

#include "graph/operator.h"

/* Computes the items from `first` up to but not including `end`. Returns NULL, or a constant
 * string that says what is wrong with the input's values. */
typedef const char *(*elk_items_function)(const elk_run *run, size_t first, size_t end, int worker);

/* Covers `count` items, each about as much work as `item_cost` elements of a vector kernel. */
elk_status elk_parallel_for(const elk_run *run, size_t count, size_t item_cost,
                            elk_items_function function);

#endif
