/* An instance's variables as one run sees them. What the run assigns is kept apart until it is
 * committed, so a run that fails changes nothing. */
#ifndef ELK_GRAPH_VARIABLES_H
#define ELK_GRAPH_VARIABLES_H

#include "base/memory.h"
#include "graph/instance.h"

typedef struct elk_variables {
    elk_array_store *store;
    const elk_instance *instance; /* NULL for the initial state */
    size_t count;
    elk_array *assigned; /* by variable; with no value unless the run has given it one */
    int32_t *changed;    /* those that have */
    size_t changed_count;
} elk_variables;

elk_status elk_variables_init(elk_variables *variables, size_t count, elk_array_store *store,
                              elk_region *memory);

/* Valid until the variable is next assigned. NULL if it has no value. */
const elk_array *elk_variables_read(const elk_variables *variables, int32_t variable);

elk_status elk_variables_assign(elk_variables *variables, int32_t variable, const elk_array *value);

/* The bytes of a variable tensor, with slack, for operators to read and rewrite in place. */
elk_status elk_variables_open(elk_variables *variables, int32_t variable, const elk_tensor *tensor,
                              void **out_data);

/* Forgets what the run has assigned. */
void elk_variables_discard(elk_variables *variables);

#endif
