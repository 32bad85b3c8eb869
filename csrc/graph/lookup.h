/* The step that replaces each byte by its entry in a table. */
#ifndef ELK_GRAPH_LOOKUP_H
#define ELK_GRAPH_LOOKUP_H

#include "graph/operator.h"

typedef struct elk_lookup {
    size_t count;
    const uint8_t *table;
} elk_lookup;

/* The `run` of a step whose parameters are an elk_lookup. Reads no slack. */
elk_status elk_run_lookup(const elk_run *run);

#endif
