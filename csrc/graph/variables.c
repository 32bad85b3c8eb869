/* A run's own copies of the variables that it changes. */
#include "graph/variables.h"

#include <string.h>

elk_status elk_variables_init(elk_variables *variables, size_t count, elk_array_store *store,
                              elk_region *memory)
{
    *variables = (elk_variables){
        .store = store,
        .count = count,
        .assigned = elk_region_allocate(memory, count, sizeof(elk_array)),
        .changed = elk_region_allocate(memory, count, sizeof(int32_t)),
    };
    return variables->assigned && variables->changed ? ELK_OK : elk_out_of_memory();
}

const elk_array *elk_variables_read(const elk_variables *variables, int32_t variable)
{
    const elk_array *assigned = &variables->assigned[variable];
    return assigned->data ? assigned : elk_instance_value(variables->instance, variable);
}

elk_status elk_variables_assign(elk_variables *variables, int32_t variable, const elk_array *value)
{
    elk_array *assigned = &variables->assigned[variable];
    const bool is_first = !assigned->data;
    /* Borrowed bytes may be another variable's, which the commit overwrites. */
    if (value->block)
        elk_array_share(variables->store, assigned, value);
    else
        ELK_TRY(elk_array_copy(variables->store, assigned, value));
    if (is_first) variables->changed[variables->changed_count++] = variable;
    return ELK_OK;
}

/* As TensorFlow Lite starts them: int8 at its zero point, and every other type at 0. */
static elk_status start_tensor(elk_variables *variables, int32_t variable, const elk_tensor *tensor)
{
    elk_array *assigned = &variables->assigned[variable];
    ELK_TRY(elk_array_allocate(variables->store, assigned, tensor->dtype, &tensor->shape));
    memset((void *)assigned->data, tensor->dtype == ELK_INT8 ? tensor->zero_point : 0,
           tensor->bytes);
    variables->changed[variables->changed_count++] = variable;
    return ELK_OK;
}

elk_status elk_variables_open(elk_variables *variables, int32_t variable, const elk_tensor *tensor,
                              void **out_data)
{
    const elk_array *assigned = &variables->assigned[variable];
    if (!assigned->data) {
        const elk_array *kept = elk_instance_value(variables->instance, variable);
        ELK_TRY(kept ? elk_variables_assign(variables, variable, kept)
                     : start_tensor(variables, variable, tensor));
    }
    *out_data = (void *)assigned->data;
    return ELK_OK;
}

void elk_variables_discard(elk_variables *variables)
{
    while (variables->changed_count)
        elk_array_release(variables->store,
                          &variables->assigned[variables->changed[--variables->changed_count]]);
}
