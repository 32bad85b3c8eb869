/* Making the handles of resources, and the list of the operators on them. */
#include "graph/operators/families.h"
#include "graph/operators/resource/resource.h"

elk_status elk_numbered_variable(elk_step *step, uint8_t kind, int32_t number,
                                 int32_t *out_variable)
{
    uint8_t name[1 + sizeof number] = {kind};
    memcpy(name + 1, &number, sizeof number);
    return elk_step_variable(step, (elk_bytes){name, sizeof name}, out_variable);
}

elk_status elk_keep_handle(elk_step *step, int32_t handle)
{
    ELK_REQUIRE(step->outputs[0]->is_resource, "output '%s' must have the type resource",
                step->outputs[0]->name);
    return elk_step_keep(step, &handle, sizeof handle);
}

static elk_status run_handle(const elk_run *run)
{
    memcpy(run->outputs[0], run->parameters, sizeof(int32_t));
    return ELK_OK;
}

elk_status elk_reshape_handle(elk_step *step)
{
    ELK_TRY(elk_step_output(step, 0, ELK_INT32, &(elk_shape){0}));
    return elk_step_finish(step, run_handle, step->created, sizeof(int32_t));
}

elk_status elk_expect_output_count(const elk_step *step, size_t count)
{
    ELK_REQUIRE(step->output_count == count, "it has %zu outputs, and must have %zu",
                step->output_count, count);
    return ELK_OK;
}

const elk_operator_definition *const elk_resource_operators[] = {
    &elk_variable_handle_operator, &elk_read_variable_operator,
    &elk_assign_variable_operator, &elk_table_handle_operator,
    &elk_table_import_operator,    &elk_table_find_operator,
    &elk_table_size_operator,      NULL,
};
