/* The state that one user of a module carries from run to run: variable tensors, resource variables
 * and the flags of CALL_ONCE. Each is a variable, which has no value at first. */
#ifndef ELK_GRAPH_INSTANCE_H
#define ELK_GRAPH_INSTANCE_H

#include "graph/array.h"

/* It does not refer to its module, and may outlive it. NULL stands for one with no variables. */
typedef struct elk_instance elk_instance;

/* Of all of one instance's variables, with the bytes of their strings. */
#define ELK_MAX_INSTANCE_BYTES ((size_t)INT32_MAX)

elk_status elk_instance_create(size_t variable_count, elk_instance **out_instance);
void elk_instance_destroy(elk_instance *instance);
void elk_instance_reset(elk_instance *instance);

/* To undo a run, copy the instance before it and swap the two afterwards. */
elk_status elk_instance_copy(const elk_instance *instance, elk_instance **out_copy);
void elk_instance_swap(elk_instance *instance, elk_instance *other);

/* Borrowed until the instance changes. NULL if the variable has no value. */
const elk_array *elk_instance_value(const elk_instance *instance, int32_t variable_index);

/* Copies `values[v]` into each variable v of the list: all of them, or on failure none. It copies
 * the bytes of strings too, which may be those that the instance holds now. */
elk_status elk_instance_store(elk_instance *instance, const elk_array *values,
                              const int32_t *variables, size_t count);

#endif
