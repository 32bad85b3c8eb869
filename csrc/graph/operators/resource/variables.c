/* VAR_HANDLE, READ_VARIABLE and ASSIGN_VARIABLE. A handle is the number of a module's variable.
 * Only VAR_HANDLE makes one, so every handle is valid. */
#include "graph/dynamic_step.h"
#include "graph/operators/families.h"

enum { HANDLE_CONTAINER = 0, HANDLE_SHARED_NAME = 1 };

/* Of the container's name and the variable's together. */
enum { MAX_NAME_BYTES = 4096 };

static elk_status create_handle(elk_step *step)
{
    ELK_REQUIRE(step->outputs[0]->is_resource, "output '%s' must have the type resource",
                step->outputs[0]->name);
    const elk_bytes container = elk_table_bytes(step->options, HANDLE_CONTAINER);
    const elk_bytes shared_name = elk_table_bytes(step->options, HANDLE_SHARED_NAME);
    ELK_SUPPORT(container.size + shared_name.size <= MAX_NAME_BYTES,
                "its variable's name has %zu bytes, and the limit is %d",
                container.size + shared_name.size, MAX_NAME_BYTES);

    enum { HEADER_BYTES = 3 };
    uint8_t name[HEADER_BYTES + MAX_NAME_BYTES] = {ELK_VARIABLE_RESOURCE, (uint8_t)container.size,
                                                   (uint8_t)(container.size >> 8)};
    if (container.size) memcpy(name + HEADER_BYTES, container.data, container.size);
    if (shared_name.size)
        memcpy(name + HEADER_BYTES + container.size, shared_name.data, shared_name.size);
    int32_t variable;
    ELK_TRY(elk_step_variable(
        step, (elk_bytes){name, HEADER_BYTES + container.size + shared_name.size}, &variable));
    return elk_step_keep(step, &variable, sizeof variable);
}

static elk_status run_handle(const elk_run *run)
{
    memcpy(run->outputs[0], run->parameters, sizeof(int32_t));
    return ELK_OK;
}

static elk_status reshape_handle(elk_step *step)
{
    ELK_TRY(elk_step_output(step, 0, ELK_INT32, &(elk_shape){0}));
    return elk_step_finish(step, run_handle, step->created, sizeof(int32_t));
}

static elk_status expect_operands(const elk_step *step, size_t output_count,
                                  const elk_tensor *const *value)
{
    ELK_REQUIRE(step->output_count == output_count, "it has %zu outputs, and must have %zu",
                step->output_count, output_count);
    ELK_REQUIRE(step->inputs[0]->is_resource, "input '%s' must have the type resource",
                step->inputs[0]->name);
    ELK_SUPPORT(!(*value)->is_resource, "its variable holds a resource");
    return ELK_OK;
}

static int32_t variable_of(const elk_dynamic_step *step)
{
    return *(const int32_t *)step->inputs[0].data;
}

static elk_status create_read(elk_step *step)
{
    ELK_TRY(expect_operands(step, 1, &step->outputs[0]));
    const elk_tensor *output = step->outputs[0];
    const bool has_fixed_shape = output->shape.rank > 0 && !output->open_axes;
    const elk_array stated = elk_array_borrow(output->dtype, &output->shape, NULL);
    return has_fixed_shape ? elk_step_keep(step, &stated, sizeof stated) : ELK_OK;
}

static elk_status perform_read(elk_dynamic_step *step)
{
    const elk_array *value = elk_variables_read(step->variables, variable_of(step));
    if (!value)
        return elk_fail(
            ELK_INVALID_ARGUMENT,
            "its variable has no value yet: run the entry point that assigns one first");
    elk_array_share(step->store, &step->outputs[0], value);
    /* As LiteRT does, it gives the bytes the shape that the file states, where they fit that. */
    const elk_array *stated = step->created;
    if (stated && stated->dtype == value->dtype && stated->bytes == value->bytes)
        step->outputs[0].shape = stated->shape;
    return ELK_OK;
}

static elk_status create_assign(elk_step *step)
{
    return expect_operands(step, 0, &step->inputs[1]);
}

static elk_status perform_assign(elk_dynamic_step *step)
{
    return elk_variables_assign(step->variables, variable_of(step), &step->inputs[1]);
}

static const elk_operator_definition handle_operator = {
    .code = ELK_OP_VAR_HANDLE,
    .create = create_handle,
    .reshape = reshape_handle,
    .types = ELK_TYPES_ALL,
    .note = "all subgraphs share a variable by its name",
};

static const elk_operator_definition read_operator = {
    .code = ELK_OP_READ_VARIABLE,
    .create = create_read,
    .perform = perform_read,
    .accesses_variable = true,
    .min_inputs = 1,
    .types = ELK_TYPES_ALL,
};

static const elk_operator_definition assign_operator = {
    .code = ELK_OP_ASSIGN_VARIABLE,
    .create = create_assign,
    .perform = perform_assign,
    .accesses_variable = true,
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .typed_input = 1,
    .note = "the shape may change",
};

const elk_operator_definition *const elk_resource_operators[] = {&handle_operator, &read_operator,
                                                                 &assign_operator, NULL};
