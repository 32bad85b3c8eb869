/* IF, WHILE and CALL_ONCE, which call subgraphs. */
#include "graph/dynamic_step.h"
#include "graph/operators/families.h"

/* Each of the two options is a subgraph. */
enum { FIRST_SUBGRAPH = 0, SECOND_SUBGRAPH = 1 };

typedef struct callees {
    int32_t first, second;
} callees;

static const char *type_name(const elk_tensor *tensor)
{
    return tensor->is_resource ? "resource" : elk_dtype_name(tensor->dtype);
}

/* That one side of a subgraph, its `indices`, matches the operator's `tensors`. */
static elk_status expect_match(const elk_tensor *const *tensors, size_t count,
                               const elk_subgraph *callee, const int32_t *indices,
                               size_t index_count, const char *side)
{
    ELK_REQUIRE(index_count == count, "it calls a subgraph with %zu %s, which must have %zu",
                index_count, side, count);
    for (size_t i = 0; i < count; i++) {
        const elk_tensor *inner = &callee->tensors[indices[i]];
        /* The subgraph's own load says what is wrong with such a tensor. */
        if (inner->unsupported) continue;
        ELK_REQUIRE(!strcmp(type_name(inner), type_name(tensors[i])),
                    "tensor '%s' is %s, but '%s' among its subgraph's %s is %s", tensors[i]->name,
                    type_name(tensors[i]), inner->name, side, type_name(inner));
    }
    return ELK_OK;
}

static elk_status expect_inputs(const elk_subgraph *callee, const elk_tensor *const *tensors,
                                size_t count)
{
    return expect_match(tensors, count, callee, callee->inputs, callee->input_count, "inputs");
}

static elk_status expect_outputs(const elk_subgraph *callee, const elk_tensor *const *tensors,
                                 size_t count)
{
    return expect_match(tensors, count, callee, callee->outputs, callee->output_count, "outputs");
}

static elk_status read_condition(const elk_array *condition, bool *out_holds)
{
    if (condition->bytes != 1)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "its condition has the shape %s, and must be one bool",
                        elk_shape_text(&condition->shape).text);
    *out_holds = *(const uint8_t *)condition->data != 0;
    return ELK_OK;
}

static elk_status create_branch(elk_step *step, int option, int32_t *out_index)
{
    const elk_subgraph *branch;
    ELK_TRY(elk_step_callee(step, option, out_index, &branch));
    ELK_TRY(expect_inputs(branch, step->inputs + 1, step->input_count - 1));
    return expect_outputs(branch, step->outputs, step->output_count);
}

static elk_status create_if(elk_step *step)
{
    callees branches;
    ELK_TRY(create_branch(step, FIRST_SUBGRAPH, &branches.first));
    ELK_TRY(create_branch(step, SECOND_SUBGRAPH, &branches.second));
    return elk_step_keep(step, &branches, sizeof branches);
}

static elk_status perform_if(elk_dynamic_step *step)
{
    const callees *branches = step->created;
    bool holds;
    ELK_TRY(read_condition(&step->inputs[0], &holds));
    return step->call(step, holds ? branches->first : branches->second, step->inputs + 1,
                      step->outputs);
}

static elk_status create_while(elk_step *step)
{
    callees parts;
    const elk_subgraph *condition, *body;
    ELK_TRY(elk_step_callee(step, FIRST_SUBGRAPH, &parts.first, &condition));
    ELK_TRY(elk_step_callee(step, SECOND_SUBGRAPH, &parts.second, &body));
    ELK_TRY(expect_inputs(condition, step->inputs, step->input_count));
    ELK_REQUIRE(condition->output_count == 1 &&
                    condition->tensors[condition->outputs[0]].dtype == ELK_BOOL,
                "its condition must give one bool");
    ELK_TRY(expect_inputs(body, step->inputs, step->input_count));
    ELK_TRY(expect_outputs(body, step->inputs, step->input_count));
    ELK_TRY(expect_outputs(body, step->outputs, step->output_count));
    return elk_step_keep(step, &parts, sizeof parts);
}

static elk_status test_condition(elk_dynamic_step *step, int32_t subgraph, bool *out_holds)
{
    elk_array condition = {0};
    elk_status status = step->call(step, subgraph, step->outputs, &condition);
    if (status == ELK_OK) status = read_condition(&condition, out_holds);
    elk_array_release(step->store, &condition);
    return status;
}

/* The outputs hold the loop's values from one round to the next. */
static elk_status perform_while(elk_dynamic_step *step)
{
    const callees *parts = step->created;
    for (size_t i = 0; i < step->input_count; i++)
        elk_array_share(step->store, &step->outputs[i], &step->inputs[i]);
    for (;;) {
        bool holds;
        ELK_TRY(test_condition(step, parts->first, &holds));
        if (!holds) return ELK_OK;
        ELK_TRY(step->call(step, parts->second, step->outputs, step->outputs));
    }
}

/* The flag is a variable, so it belongs to the instance, and a run that fails leaves it unset. */
typedef struct call_once {
    int32_t subgraph, flag;
} call_once;

static elk_status create_call_once(elk_step *step)
{
    call_once once;
    const elk_subgraph *callee;
    ELK_REQUIRE(step->output_count == 0, "it has outputs");
    ELK_TRY(elk_step_callee(step, FIRST_SUBGRAPH, &once.subgraph, &callee));
    ELK_TRY(expect_inputs(callee, NULL, 0));
    ELK_TRY(expect_outputs(callee, NULL, 0));
    uint8_t name[1 + sizeof once.subgraph] = {ELK_VARIABLE_CALL_ONCE};
    memcpy(name + 1, &once.subgraph, sizeof once.subgraph);
    ELK_TRY(elk_step_variable(step, (elk_bytes){name, sizeof name}, &once.flag));
    return elk_step_keep(step, &once, sizeof once);
}

static elk_status perform_call_once(elk_dynamic_step *step)
{
    static const bool done = true;
    const call_once *once = step->created;
    if (elk_variables_read(step->variables, once->flag)) return ELK_OK;
    ELK_TRY(step->call(step, once->subgraph, NULL, NULL));
    const elk_array flag = elk_array_borrow(ELK_BOOL, &(elk_shape){0}, &done);
    return elk_variables_assign(step->variables, once->flag, &flag);
}

static const elk_operator_definition if_operator = {
    .code = ELK_OP_IF,
    .create = create_if,
    .perform = perform_if,
    .subgraph_options = 1 << FIRST_SUBGRAPH | 1 << SECOND_SUBGRAPH,
    .min_inputs = 1,
    .max_inputs = ELK_MAX_OPERANDS,
    .max_outputs = ELK_MAX_OPERANDS,
    .types = ELK_TYPE(ELK_BOOL),
    .note = "the condition; its other inputs may have any type",
};

static const elk_operator_definition while_operator = {
    .code = ELK_OP_WHILE,
    .create = create_while,
    .perform = perform_while,
    .subgraph_options = 1 << FIRST_SUBGRAPH | 1 << SECOND_SUBGRAPH,
    .keeps_shapes = true,
    .max_inputs = ELK_MAX_OPERANDS,
    .max_outputs = ELK_MAX_OPERANDS,
    .types = ELK_TYPES_ALL,
    .note = "shapes may change from round to round",
};

static const elk_operator_definition call_once_operator = {
    .code = ELK_OP_CALL_ONCE,
    .create = create_call_once,
    .perform = perform_call_once,
    .subgraph_options = 1 << FIRST_SUBGRAPH,
    .types = ELK_TYPES_ALL,
    .note = "runs again after `reset_state()`",
};

const elk_operator_definition *const elk_control_operators[] = {&if_operator, &while_operator,
                                                                &call_once_operator, NULL};
