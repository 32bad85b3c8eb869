/* VAR_HANDLE, READ_VARIABLE and ASSIGN_VARIABLE.
 *
 * Old files have no VAR_HANDLE, and give each variable a number of their own instead. */
#include "graph/operators/operands.h"
#include "graph/operators/resource/resource.h"

enum { HANDLE_CONTAINER = 0, HANDLE_SHARED_NAME = 1 };

/* Of the container's name and the variable's together. */
enum { MAX_NAME_BYTES = 4096 };

/* Converters count from 0. A number that is a constant may be any. */
enum { COMPUTED_NUMBERS = 1024 };

typedef struct variable_access {
    bool has_handle;
    int32_t variable;         /* for a constant number */
    const int32_t *by_number; /* for a computed one; else NULL */

    /* For a read: the output as the file has it. */
    bool has_fixed_shape;
    elk_array stated;
} variable_access;

static elk_status create_handle(elk_step *step)
{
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
    return elk_keep_handle(step, variable);
}

/* For a number that is not a constant. All such operators share one list. */
static elk_status list_numbered_variables(elk_step *step, const int32_t **out_variables)
{
    const uint64_t key = ELK_SHARED_NUMBERED_VARIABLES;
    bool is_new;
    int32_t *variables =
        elk_step_share(step, &key, sizeof key, COMPUTED_NUMBERS * sizeof *variables, &is_new);
    if (!variables) return elk_out_of_memory();
    for (int32_t i = 0; is_new && i < COMPUTED_NUMBERS; i++)
        ELK_TRY(elk_numbered_variable(step, ELK_VARIABLE_NUMBERED, i, &variables[i]));
    *out_variables = variables;
    return ELK_OK;
}

static elk_status expect_variable(int32_t handle)
{
    ELK_REQUIRE(handle >= 0, "its resource is a hash table, and must be a variable");
    return ELK_OK;
}

static elk_status create_access(elk_step *step, const elk_tensor *value, variable_access *access)
{
    const elk_tensor *name = step->inputs[0];
    const int32_t *constant = name->data;
    ELK_REQUIRE(name->dtype == ELK_INT32 && (!constant || name->count == 1),
                "input '%s' must have the type resource, or be one int32", name->name);
    ELK_SUPPORT(!value->is_resource, "its variable holds a resource");
    access->has_handle = name->is_resource;
    if (name->is_resource)
        ELK_TRY(expect_variable(constant ? *constant : 0));
    else if (constant)
        ELK_TRY(elk_numbered_variable(step, ELK_VARIABLE_NUMBERED, *constant, &access->variable));
    else
        ELK_TRY(list_numbered_variables(step, &access->by_number));
    return elk_step_keep(step, access, sizeof *access);
}

static elk_status find_variable(const elk_dynamic_step *step, int32_t *out_variable)
{
    const variable_access *access = step->created;
    const int32_t *given = step->inputs[0].data;
    *out_variable = access->has_handle ? *given : access->variable;
    if (!access->by_number) return expect_variable(*out_variable);
    if (step->inputs[0].bytes != sizeof *given || *given < 0 || *given >= COMPUTED_NUMBERS)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "a variable's number that is computed must be one int32 from 0 to %d",
                        COMPUTED_NUMBERS - 1);
    *out_variable = access->by_number[*given];
    return ELK_OK;
}

static elk_status create_read(elk_step *step)
{
    ELK_TRY(elk_expect_output_count(step, 1));
    const elk_tensor *output = step->outputs[0];
    variable_access access = {.has_fixed_shape = output->shape.rank > 0 && !output->open_axes,
                              .stated = elk_array_borrow(output->dtype, &output->shape, NULL)};
    return create_access(step, output, &access);
}

static elk_status perform_read(elk_dynamic_step *step)
{
    int32_t variable;
    ELK_TRY(find_variable(step, &variable));
    const elk_array *value = elk_variables_read(step->variables, variable);
    if (!value)
        return elk_fail(
            ELK_INVALID_ARGUMENT,
            "its variable has no value yet: run the entry point that assigns one first");
    elk_array_share(step->store, &step->outputs[0], value);
    /* As LiteRT does, it gives the bytes the shape that the file states, where they fit that. */
    const variable_access *access = step->created;
    const elk_array *stated = &access->stated;
    if (access->has_fixed_shape && stated->dtype == value->dtype && stated->bytes == value->bytes)
        step->outputs[0].shape = stated->shape;
    return ELK_OK;
}

static elk_status create_assign(elk_step *step)
{
    ELK_TRY(elk_expect_output_count(step, 0));
    return create_access(step, step->inputs[1], &(variable_access){0});
}

static elk_status perform_assign(elk_dynamic_step *step)
{
    int32_t variable;
    ELK_TRY(find_variable(step, &variable));
    return elk_variables_assign(step->variables, variable, &step->inputs[1]);
}

const elk_operator_definition elk_variable_handle_operator = {
    .code = ELK_OP_VAR_HANDLE,
    .create = create_handle,
    .reshape = elk_reshape_handle,
    .types = ELK_TYPES_ALL,
    .note = "all subgraphs share a variable by its name",
};

const elk_operator_definition elk_read_variable_operator = {
    .code = ELK_OP_READ_VARIABLE,
    .create = create_read,
    .perform = perform_read,
    .accesses_variable = true,
    .min_inputs = 1,
    .types = ELK_TYPES_ALL,
    .note = "an int32 may stand for the handle",
};

const elk_operator_definition elk_assign_variable_operator = {
    .code = ELK_OP_ASSIGN_VARIABLE,
    .create = create_assign,
    .perform = perform_assign,
    .accesses_variable = true,
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .typed_input = 1,
    .note = "the shape may change",
};
