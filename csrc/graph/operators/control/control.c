/* The operators that call subgraphs: branches, loops, composites and CALL_ONCE. */
#include "format/tflite/composites.h"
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

/* Input 0 chooses the branch, and the others are its inputs. */
static elk_status expect_branch(elk_step *step, int32_t index)
{
    const elk_subgraph *branch;
    ELK_TRY(elk_step_subgraph(step, index, &branch));
    ELK_TRY(expect_inputs(branch, step->inputs + 1, step->input_count - 1));
    return expect_outputs(branch, step->outputs, step->output_count);
}

static elk_status create_if(elk_step *step)
{
    const callees branches = {elk_table_int32(step->options, FIRST_SUBGRAPH, 0),
                              elk_table_int32(step->options, SECOND_SUBGRAPH, 0)};
    ELK_TRY(expect_branch(step, branches.first));
    ELK_TRY(expect_branch(step, branches.second));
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

typedef struct branch_list {
    size_t count;
    int32_t subgraphs[];
} branch_list;

static elk_status create_case(elk_step *step)
{
    const elk_vector listed = elk_table_vector(step->options, 0, sizeof(int32_t));
    ELK_REQUIRE(listed.count > 0, "it has no branch");
    ELK_SUPPORT(listed.count <= ELK_MAX_BRANCHES, "it has %zu branches, and the limit is %d",
                listed.count, ELK_MAX_BRANCHES);
    branch_list *branches =
        elk_step_allocate(step, 1, sizeof *branches + listed.count * sizeof(int32_t));
    if (!branches) return elk_out_of_memory();
    step->created = branches;
    for (; branches->count < listed.count; branches->count++) {
        branches->subgraphs[branches->count] = (int32_t)elk_vector_integer(listed, branches->count);
        ELK_TRY(expect_branch(step, branches->subgraphs[branches->count]));
    }
    return ELK_OK;
}

static elk_status perform_case(elk_dynamic_step *step)
{
    const branch_list *branches = step->created;
    uint32_t index;
    if (step->inputs[0].bytes != sizeof index)
        return elk_fail(ELK_INVALID_ARGUMENT, "its index has the shape %s, and must be one number",
                        elk_shape_text(&step->inputs[0].shape).text);
    memcpy(&index, step->inputs[0].data, sizeof index);
    return step->call(step, branches->subgraphs[elk_min_size(index, branches->count - 1)],
                      step->inputs + 1, step->outputs);
}

/* Only for a composite that could not be inlined. */
static elk_status create_composite(elk_step *step)
{
    int32_t index;
    const elk_subgraph *callee;
    ELK_TRY(elk_step_callee(step, ELK_COMPOSITE_DECOMPOSITION, &index, &callee));
    ELK_TRY(expect_inputs(callee, step->inputs, step->input_count));
    ELK_TRY(expect_outputs(callee, step->outputs, step->output_count));
    return elk_step_keep(step, &index, sizeof index);
}

static elk_status perform_composite(elk_dynamic_step *step)
{
    return step->call(step, *(const int32_t *)step->created, step->inputs, step->outputs);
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

static const elk_operator_definition case_operator = {
    .code = ELK_OP_STABLEHLO_CASE,
    .create = create_case,
    .perform = perform_case,
    .lists_subgraphs = true,
    .min_inputs = 1,
    .max_inputs = ELK_MAX_OPERANDS,
    .max_outputs = ELK_MAX_OPERANDS,
    .types = ELK_TYPE(ELK_INT32),
    .note = "the index; out of range, it takes the last of up to 256 branches",
};

static const elk_operator_definition composite_operator = {
    .code = ELK_OP_STABLEHLO_COMPOSITE,
    .create = create_composite,
    .perform = perform_composite,
    .subgraph_options = 1 << ELK_COMPOSITE_DECOMPOSITION,
    .max_inputs = ELK_MAX_OPERANDS,
    .max_outputs = ELK_MAX_OPERANDS,
    .types = ELK_TYPES_ALL,
    .note = "replaced by its decomposition at load",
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

const elk_operator_definition *const elk_control_operators[] = {
    &if_operator, &case_operator, &composite_operator, &while_operator, &call_once_operator, NULL};
