/* The operators on resources, which are variables and hash tables, and what they share.
 *
 * A handle is the number of a module's variable, or for a table that number's complement. Only
 * VAR_HANDLE and HASHTABLE make one, so every handle is valid, but it may be of the wrong kind. */
#ifndef ELK_GRAPH_OPERATORS_RESOURCE_H
#define ELK_GRAPH_OPERATORS_RESOURCE_H

#include "graph/dynamic_step.h"

extern const elk_operator_definition elk_variable_handle_operator, elk_read_variable_operator,
    elk_assign_variable_operator, elk_table_handle_operator, elk_table_import_operator,
    elk_table_find_operator, elk_table_size_operator;

/* For `create`: the variable whose name is a kind, ELK_VARIABLE_..., and a number. */
elk_status elk_numbered_variable(elk_step *step, uint8_t kind, int32_t number,
                                 int32_t *out_variable);

/* The end of `create`, and the `reshape`, of an operator that makes a handle. */
elk_status elk_keep_handle(elk_step *step, int32_t handle);
elk_status elk_reshape_handle(elk_step *step);

/* For `create`. */
elk_status elk_expect_output_count(const elk_step *step, size_t count);

#endif
