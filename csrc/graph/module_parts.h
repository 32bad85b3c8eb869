/* The inside of a module. Only its cache changes after the load. */
#ifndef ELK_GRAPH_MODULE_PARTS_H
#define ELK_GRAPH_MODULE_PARTS_H

#include "graph/shape_inference.h"

/* Why something cannot run. */
typedef struct elk_refusal {
    elk_status status; /* ELK_OK if it can */
    const char *message;
} elk_refusal;

/* What a module holds of one subgraph. */
typedef struct elk_module_graph {
    elk_function function;
    bool is_created; /* or has been refused */
    elk_refusal refusal;

    /* What a load with no shapes would say. Only inspection goes on. */
    elk_refusal placeholder_refusal;

    elk_inferred_shapes described; /* for the root of an entry, with its default shapes */
} elk_module_graph;

/* The main graph or an entry point, as callers see it. */
typedef struct elk_entry {
    const char *name; /* "" for the main graph */
    int32_t subgraph;
    elk_tensor_names inputs, outputs; /* the main graph's have no `names` */
    int32_t *output_of_slot;          /* the first output that a slot holds, or ELK_NONE */
    const void *zeros; /* for the subgraph's inputs that `inputs` leaves out, if any */
    elk_refusal refusal;
    const char *missing_operators;
} elk_entry;

struct elk_module {
    elk_build_context context;
    const char *external_operator;
    elk_module_graph *graphs; /* one for each subgraph */
    elk_entry *entries;       /* the main graph, and then each entry point */
    size_t entry_count, segment_count, variable_count;
    bool keeps_state;  /* otherwise each run starts with no variables set */
    elk_budget budget; /* what the load has left */
    elk_plan_cache plans;
    elk_region memory;
};

/* `index` is ELK_MAIN_ENTRY or that of an entry point. */
static inline const elk_entry *elk_module_entry(const struct elk_module *module, int32_t index)
{
    return &module->entries[index + 1];
}

static inline elk_status elk_expect_no_refusal(const elk_refusal *refusal)
{
    return refusal->status == ELK_OK ? ELK_OK : elk_fail(refusal->status, "%s", refusal->message);
}

#endif
