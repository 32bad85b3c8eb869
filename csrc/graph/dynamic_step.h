/* What a dynamic operator implements. Such an operator is not planned: it runs between plans, sees
 * its inputs' shapes and values, and gives its outputs theirs. It may call subgraphs and use
 * variables. */
#ifndef ELK_GRAPH_DYNAMIC_STEP_H
#define ELK_GRAPH_DYNAMIC_STEP_H

#include "graph/operator.h"
#include "graph/variables.h"

typedef struct elk_dynamic_step {
    const void *created;     /* what the operator's `create` left */
    const elk_array *inputs; /* of the declared types, and none is left out */
    elk_array *outputs;      /* with no value yet; the graph checks their types afterwards */
    size_t input_count, output_count;
    elk_array_store *store;
    elk_variables *variables;

    /* Set by `perform`: the bytes of strings that it read or wrote, which count towards the run's
     * limit of work. The graph counts one pass over the operands' elements itself. */
    size_t text_bytes;

    /* Runs a subgraph that `create` has checked with elk_step_callee(), and replaces `outputs` by
     * its results. They may be the same arrays as `inputs`. It polls for the request's end, and
     * bounds the run's work and depth. */
    elk_status (*call)(struct elk_dynamic_step *step, int32_t subgraph, const elk_array *inputs,
                       elk_array *outputs);
} elk_dynamic_step;

/* For `perform`: room for the bytes of new strings, which lasts until the run ends. So do the bytes
 * of every string that a step meets, in its inputs or in a variable, so it may pass those on. */
static inline elk_status elk_step_string_bytes(elk_dynamic_step *step, size_t size,
                                               char **out_bytes)
{
    return elk_array_store_string_bytes(step->store, size, out_bytes);
}

/* For `create`: the subgraph that an option in the definition's `subgraph_options` names. */
elk_status elk_step_callee(elk_step *step, int option, int32_t *out_index,
                           const elk_subgraph **out_subgraph);

/* The same for an entry of the list, if the definition `lists_subgraphs`. */
elk_status elk_step_subgraph(elk_step *step, int32_t index, const elk_subgraph **out_subgraph);

/* For `create`: the number of the module's variable with this name, which is added if it is new. */
elk_status elk_step_variable(elk_step *step, elk_bytes name, int32_t *out_variable);

/* The first byte of such a name, which keeps the kinds apart. */
enum {
    ELK_VARIABLE_RESOURCE = 'r',
    ELK_VARIABLE_CALL_ONCE = 'c',
    ELK_VARIABLE_GENERATOR = 'g',
    ELK_VARIABLE_NUMBERED = 'n',
    ELK_VARIABLE_TABLE = 't',
};

#endif
