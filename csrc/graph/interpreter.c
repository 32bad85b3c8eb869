/* The stages of a function, and calls from one function to another. */
#include "graph/interpreter.h"

#include "graph/dynamic_step.h"

/* What a step costs in a loop beyond its arithmetic, in multiply-adds that take as long. */
enum { WORK_OF_A_STEP = 4096, WORK_OF_A_BYTE = 8 };

elk_status elk_interpreter_init(elk_interpreter *interpreter, struct elk_module *module)
{
    interpreter->module = module;
    interpreter->runners =
        elk_region_allocate(&interpreter->memory, module->segment_count, sizeof(elk_plan_runner));
    if (!interpreter->runners) return elk_out_of_memory();
    return elk_variables_init(&interpreter->variables, module->variable_count, &interpreter->store,
                              &interpreter->memory);
}

void elk_interpreter_trim(elk_interpreter *interpreter, size_t arena_bytes)
{
    elk_array_store_trim(&interpreter->store);
    if (interpreter->arena_bytes <= arena_bytes) return;
    elk_free_aligned(interpreter->arena);
    interpreter->arena = NULL;
    interpreter->arena_bytes = 0;
}

void elk_interpreter_free(elk_interpreter *interpreter)
{
    while (interpreter->depth) elk_interpreter_leave(interpreter);
    elk_variables_discard(&interpreter->variables);
    elk_array_store_release_strings(&interpreter->store);
    elk_interpreter_trim(interpreter, 0);
    for (size_t i = 0; i < ELK_MAX_CALL_DEPTH; i++) free(interpreter->calls[i].slots);
    for (size_t i = 0; interpreter->runners && i < interpreter->module->segment_count; i++)
        elk_plan_runner_free(&interpreter->runners[i]);
    elk_region_free(&interpreter->memory);
}

static elk_status reserve_arena(elk_interpreter *interpreter, size_t bytes)
{
    if (bytes <= interpreter->arena_bytes) return ELK_OK;
    /* With room to spare, so that inputs which grow slowly do not move it every time. */
    bytes =
        elk_max_size(bytes, elk_min_size(interpreter->arena_bytes / 4 * 5, ELK_MAX_GRAPH_BYTES));
    elk_free_aligned(interpreter->arena);
    interpreter->arena = elk_allocate_aligned(bytes);
    interpreter->arena_bytes = interpreter->arena ? bytes : 0;
    return interpreter->arena ? ELK_OK : elk_out_of_memory();
}

elk_status elk_interpreter_warm_up(elk_interpreter *interpreter, const elk_inferred_shapes *shapes)
{
    for (size_t i = 0; i < shapes->function->stage_count; i++) {
        elk_plan *plan = shapes->plans[i];
        if (!plan) continue;
        ELK_TRY(reserve_arena(interpreter, plan->arena_bytes));
        elk_refcount_retain(&plan->references);
        ELK_TRY(elk_plan_runner_set_plan(&interpreter->runners[plan->segment->index], plan));
    }
    return ELK_OK;
}

static elk_activation *innermost(elk_interpreter *interpreter)
{
    return &interpreter->calls[interpreter->depth - 1];
}

elk_status elk_interpreter_enter(elk_interpreter *interpreter, const elk_function *function)
{
    ELK_SUPPORT(interpreter->depth < ELK_MAX_CALL_DEPTH,
                "the model's subgraphs call one another more deeply than the limit of %d",
                ELK_MAX_CALL_DEPTH);
    elk_activation *call = &interpreter->calls[interpreter->depth];
    const size_t count = function->slot_count + function->most_operands + 1;
    if (count > call->capacity) {
        elk_array *slots = calloc(count, sizeof *slots);
        if (!slots) return elk_out_of_memory();
        free(call->slots);
        call->slots = slots;
        call->capacity = count;
    }
    call->function = function;
    call->next_stage = 0;
    interpreter->depth++;
    return ELK_OK;
}

void elk_interpreter_leave(elk_interpreter *interpreter)
{
    const elk_activation *call = innermost(interpreter);
    for (size_t i = 0; i < call->function->slot_count; i++)
        if (call->slots[i].block) elk_array_release(&interpreter->store, &call->slots[i]);
    interpreter->paused = NULL;
    interpreter->depth--;
}

elk_status elk_interpreter_read(elk_interpreter *interpreter, int32_t tensor, elk_array *array)
{
    const elk_activation *call = innermost(interpreter);
    const elk_tensor_place place = call->function->places[tensor];
    if (place.slot != ELK_NONE) {
        elk_array_share(&interpreter->store, array, &call->slots[place.slot]);
        return ELK_OK;
    }
    const elk_tensor *stated = &call->function->tensors[tensor];
    void *data = (void *)stated->data;
    if (place.variable != ELK_NONE)
        ELK_TRY(elk_variables_open(&interpreter->variables, place.variable, stated, &data));
    const elk_array borrowed = elk_array_borrow(stated->dtype, &stated->shape, data);
    /* A variable tensor is rewritten in place, so nothing may share it. */
    if (place.variable != ELK_NONE) return elk_array_copy(&interpreter->store, array, &borrowed);
    elk_array_share(&interpreter->store, array, &borrowed);
    return ELK_OK;
}

static elk_status make_plan(elk_interpreter *interpreter, const elk_segment *segment,
                            const elk_array *slots, elk_plan **out_plan)
{
    struct elk_module *module = interpreter->module;
    ELK_SUPPORT(interpreter->new_plans++ < ELK_MAX_NEW_PLANS,
                "the model's tensors have taken more than the limit of %d new shapes in one run: a "
                "loop may be growing one without end",
                ELK_MAX_NEW_PLANS);
    elk_budget budget = ELK_FULL_BUDGET;
    const elk_status status =
        elk_plan_cache_add(&module->plans, segment, slots, false, &budget, out_plan);
    interpreter->work += ELK_FULL_BUDGET.folding_work - budget.folding_work +
                         (uint64_t)WORK_OF_A_BYTE * (ELK_FULL_BUDGET.bytes - budget.bytes);
    return elk_blame_inputs(status);
}

static elk_status choose_plan(elk_interpreter *interpreter, const elk_segment *segment,
                              const elk_array *slots, elk_plan_runner *runner)
{
    if (runner->plan && elk_plan_fits(runner->plan, slots)) return ELK_OK;
    elk_plan *plan = elk_plan_cache_find(&interpreter->module->plans, segment, slots);
    if (!plan) ELK_TRY(make_plan(interpreter, segment, slots, &plan));
    return elk_plan_runner_set_plan(runner, plan);
}

static elk_status place_output(elk_interpreter *interpreter, int32_t slot, const elk_tensor *tensor,
                               void **out_data)
{
    elk_array *output = &innermost(interpreter)->slots[slot];
    *out_data = NULL;
    if (interpreter->depth == 1)
        ELK_TRY(interpreter->place_result(interpreter, slot, tensor, out_data));
    if (*out_data) {
        *output = (elk_array){*out_data, tensor->bytes, tensor->shape, tensor->dtype, NULL};
        return ELK_OK;
    }
    ELK_TRY(elk_array_allocate(&interpreter->store, output, tensor->dtype, &tensor->shape));
    *out_data = (void *)output->data;
    return ELK_OK;
}

static elk_status start_segment(elk_interpreter *interpreter, const elk_segment *segment,
                                elk_plan_runner *runner)
{
    const elk_array *slots = innermost(interpreter)->slots;
    ELK_TRY(choose_plan(interpreter, segment, slots, runner));
    const elk_plan *plan = runner->plan;
    ELK_TRY(reserve_arena(interpreter, plan->arena_bytes));
    for (size_t i = 0; i < segment->inputs.count; i++)
        runner->inputs[i] = (void *)slots[segment->inputs.ports[i].place].data;
    for (size_t i = 0; i < segment->outputs.count; i++) {
        const elk_port *port = &segment->outputs.ports[i];
        ELK_TRY(place_output(interpreter, port->place, &plan->values[port->value].tensor,
                             &runner->outputs[i]));
    }
    for (size_t i = 0; i < segment->variables.count; i++) {
        const elk_port *port = &segment->variables.ports[i];
        ELK_TRY(elk_variables_open(&interpreter->variables, port->place,
                                   segment->tensors[port->value], &runner->variables[i]));
    }
    interpreter->work += plan->run_work + WORK_OF_A_BYTE * plan->moved_bytes +
                         (uint64_t)WORK_OF_A_STEP * plan->node_count;
    elk_plan_runner_start(runner, interpreter->arena);
    return ELK_OK;
}

static elk_status run_segment(elk_interpreter *interpreter, const elk_segment *segment,
                              const elk_node **out_external)
{
    elk_plan_runner *runner = &interpreter->runners[segment->index];
    if (!interpreter->paused) ELK_TRY(start_segment(interpreter, segment, runner));
    const elk_status status = elk_plan_runner_advance(runner, interpreter->context,
                                                      interpreter->depth == 1, out_external);
    interpreter->paused = *out_external ? runner : NULL;
    return status;
}

static elk_status run_callee(elk_interpreter *interpreter, const elk_array *inputs,
                             elk_array *outputs)
{
    const elk_activation *call = innermost(interpreter);
    const elk_function *function = call->function;
    for (size_t i = 0; i < function->input_count; i++)
        elk_array_share(&interpreter->store,
                        &call->slots[function->places[function->inputs[i]].slot], &inputs[i]);
    const elk_node *external;
    ELK_TRY(elk_interpreter_advance(interpreter, &external));
    ELK_SUPPORT(!external, "a subgraph calls the main graph, which has a step for an Edge TPU");
    for (size_t i = 0; i < function->output_count; i++)
        ELK_TRY(elk_interpreter_read(interpreter, function->outputs[i], &outputs[i]));
    return ELK_OK;
}

/* A plan checks its own work. This is for the sum of plans and dynamic steps. */
static elk_status expect_work_left(const elk_interpreter *interpreter)
{
    ELK_SUPPORT(
        interpreter->work <= ELK_MAX_MULTIPLY_ADDS,
        "the model has done more than the limit of %llu multiply-adds in one run, or as much "
        "other work: a loop may never end",
        (unsigned long long)ELK_MAX_MULTIPLY_ADDS);
    return ELK_OK;
}

static elk_status call_function(elk_interpreter *interpreter, const elk_function *function,
                                const elk_array *inputs, elk_array *outputs)
{
    interpreter->work +=
        WORK_OF_A_STEP + (uint64_t)WORK_OF_A_BYTE * sizeof(elk_array) * function->slot_count;
    ELK_TRY(expect_work_left(interpreter));
    ELK_TRY(elk_report_step(interpreter->context, ELK_NONE));
    ELK_TRY(elk_interpreter_enter(interpreter, function));
    const elk_status status = run_callee(interpreter, inputs, outputs);
    elk_interpreter_leave(interpreter);
    return status;
}

typedef struct dynamic_run {
    elk_dynamic_step step;
    elk_interpreter *interpreter;
    bool has_callee_failed;
} dynamic_run;

static elk_status call_subgraph(elk_dynamic_step *step, int32_t subgraph, const elk_array *inputs,
                                elk_array *outputs)
{
    dynamic_run *run = ELK_CONTAINER(step, dynamic_run, step);
    const elk_function *function = &run->interpreter->module->graphs[subgraph].function;
    const elk_status status = call_function(run->interpreter, function, inputs, outputs);
    run->has_callee_failed = status != ELK_OK;
    return status;
}

static elk_status perform(elk_interpreter *interpreter, const elk_created_op *operation,
                          elk_array *operands)
{
    const elk_activation *call = innermost(interpreter);
    const elk_operator *op = &operation->op;
    dynamic_run run = {.step = {.created = operation->created,
                                .inputs = operands,
                                .outputs = operands + op->input_count,
                                .input_count = op->input_count,
                                .output_count = op->output_count,
                                .store = &interpreter->store,
                                .variables = &interpreter->variables,
                                .call = call_subgraph},
                       .interpreter = interpreter};
    for (size_t i = 0; i < op->input_count; i++)
        ELK_TRY(elk_interpreter_read(interpreter, op->inputs[i], &operands[i]));
    const elk_status status = operation->definition->perform(&run.step);
    interpreter->work += (uint64_t)WORK_OF_A_BYTE * run.step.text_bytes;
    /* Naming every caller would push the cause out of the message. */
    if (status != ELK_OK)
        return run.has_callee_failed ? status : elk_operation_fail(operation, status);

    for (size_t i = 0; i < op->output_count; i++) {
        const elk_tensor *stated = &call->function->tensors[op->outputs[i]];
        const elk_array *result = &run.step.outputs[i];
        if (result->dtype != stated->dtype) {
            elk_set_error("output '%s' is %s, but its value is %s", stated->name,
                          elk_dtype_name(stated->dtype), elk_dtype_name(result->dtype));
            return elk_operation_fail(operation, ELK_INVALID_MODEL);
        }
        elk_array_share(&interpreter->store,
                        &call->slots[call->function->places[op->outputs[i]].slot], result);
    }
    return ELK_OK;
}

/* Calls and variables share their operands, but assigning copies a value that is only borrowed. */
static bool touches_bytes(const elk_operator_definition *definition, const elk_array *operand)
{
    if (definition->accesses_variable) return !operand->block;
    return !definition->subgraph_options && !definition->lists_subgraphs;
}

static elk_status run_dynamic(elk_interpreter *interpreter, const elk_created_op *operation)
{
    const elk_activation *call = innermost(interpreter);
    elk_array *operands = call->slots + call->function->slot_count;
    const elk_status status = perform(interpreter, operation, operands);
    interpreter->work += WORK_OF_A_STEP;
    for (size_t i = 0; i < operation->op.input_count + operation->op.output_count; i++) {
        if (operands[i].data && touches_bytes(operation->definition, &operands[i]))
            interpreter->work += (uint64_t)WORK_OF_A_BYTE * operands[i].bytes;
        elk_array_release(&interpreter->store, &operands[i]);
    }
    ELK_TRY(status);
    ELK_TRY(expect_work_left(interpreter));
    return elk_report_step(interpreter->context,
                           interpreter->depth == 1 ? operation->plan_index : ELK_NONE);
}

elk_status elk_interpreter_advance(elk_interpreter *interpreter, const elk_node **out_external)
{
    elk_activation *call = innermost(interpreter);
    const elk_function *function = call->function;
    *out_external = NULL;
    for (; call->next_stage < function->stage_count; call->next_stage++) {
        const elk_stage *stage = &function->stages[call->next_stage];
        ELK_TRY(stage->segment ? run_segment(interpreter, stage->segment, out_external)
                               : run_dynamic(interpreter, stage->dynamic));
        if (*out_external) break;
        for (int32_t slot = stage->first_dead_slot; slot != ELK_NONE;
             slot = function->next_dead_slot[slot])
            elk_array_release(&interpreter->store, &call->slots[slot]);
    }
    return ELK_OK;
}
