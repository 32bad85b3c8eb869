/* Calling an operator at load: preparing it on given tensors, and running it on constants. */
#ifndef ELK_GRAPH_TRIAL_H
#define ELK_GRAPH_TRIAL_H

#include "graph/plan.h"
#include "graph/step.h"

/* Refers to itself, so it is never copied. */
typedef struct elk_trial {
    elk_step step;
    struct elk_step_owner owner;
    const elk_node *node;
    elk_reader options_reader;

    /* Copies of the operands, which the caller may change before elk_trial_prepare(). */
    elk_tensor *inputs, *outputs;
    elk_region temporary;
} elk_trial;

/* The operator's allocations will go to `memory`. Call elk_trial_end() even after a failure. */
elk_status elk_trial_begin(elk_trial *trial, elk_graph *graph, const elk_node *node,
                           elk_region *memory);
void elk_trial_end(elk_trial *trial);

elk_status elk_trial_prepare(elk_trial *trial);

/* Whether the prepared step needs the data of this input when it runs. */
bool elk_trial_reads(const elk_trial *trial, size_t input);

/* Runs the prepared step on its inputs' `data`, and sets its outputs' `data`. Output i is allocated
 * from `regions[i]`. */
elk_status elk_trial_evaluate(elk_trial *trial, elk_region *const *regions);

#endif
