/* The graph's side of an elk_step. */
#ifndef ELK_GRAPH_STEP_H
#define ELK_GRAPH_STEP_H

#include "graph/operator.h"

struct elk_step_owner {
    elk_region *memory;  /* receives what the step allocates */
    size_t *budget;      /* what is left of ELK_MAX_GRAPH_BYTES */
    elk_tensor *outputs; /* what the step's `outputs` point to */
    bool over_budget;
};

#endif
