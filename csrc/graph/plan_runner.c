/* Turns a plan's locations into pointers once, so that a run only calls each step. */
#include "graph/plan_runner.h"

typedef struct elk_moving_operand {
    void **operand;
    int32_t value;
} moving_operand;

/* Enough for any plan of the segment. */
static elk_status allocate(elk_plan_runner *runner, const elk_segment *segment)
{
    size_t operand_count = 0;
    for (size_t i = 0; i < segment->operation_count; i++)
        operand_count += elk_padded_input_count(&segment->operations[i]) +
                         segment->operations[i].op.output_count;
    const size_t port_count =
        segment->inputs.count + segment->outputs.count + segment->variables.count;
    elk_region *memory = &runner->memory;
    runner->runs = elk_region_allocate(memory, segment->operation_count, sizeof *runner->runs);
    runner->operands = elk_region_allocate(memory, operand_count, sizeof *runner->operands);
    runner->moving = elk_region_allocate(memory, operand_count, sizeof *runner->moving);
    runner->inputs = elk_region_allocate(memory, port_count, sizeof *runner->inputs);
    if (!runner->runs || !runner->operands || !runner->moving || !runner->inputs)
        return elk_out_of_memory();
    runner->outputs = runner->inputs + segment->inputs.count;
    runner->variables = runner->outputs + segment->outputs.count;
    return ELK_OK;
}

elk_status elk_plan_runner_set_plan(elk_plan_runner *runner, elk_plan *plan)
{
    const elk_status status = runner->plan ? ELK_OK : allocate(runner, plan->segment);
    elk_plan_release(runner->plan);
    runner->plan = plan;
    runner->arena = NULL;
    if (status != ELK_OK) elk_plan_runner_free(runner);
    return status;
}

void elk_plan_runner_free(elk_plan_runner *runner)
{
    elk_plan_release(runner->plan);
    elk_region_free(&runner->memory);
    *runner = (elk_plan_runner){0};
}

void *elk_plan_runner_address(const elk_plan_runner *runner, int32_t value)
{
    const elk_value *planned = &runner->plan->values[value];
    const elk_location *location = &planned->location;
    switch (location->space) {
    case ELK_SPACE_ARENA: return runner->arena + location->offset;
    case ELK_SPACE_INPUT: return runner->inputs[location->buffer];
    case ELK_SPACE_OUTPUT: return (uint8_t *)runner->outputs[location->buffer] + location->offset;
    case ELK_SPACE_VARIABLE: return runner->variables[location->buffer];
    default: return (void *)planned->tensor.data;
    }
}

static void resolve_operands(elk_plan_runner *runner, const int32_t *values, size_t count,
                             void **operands)
{
    for (size_t i = 0; i < count; i++) {
        if (values[i] == ELK_NO_TENSOR) continue;
        const elk_space space = runner->plan->values[values[i]].location.space;
        if (space == ELK_SPACE_ARENA || space == ELK_SPACE_CONSTANT)
            operands[i] = elk_plan_runner_address(runner, values[i]);
        else
            runner->moving[runner->moving_count++] = (moving_operand){&operands[i], values[i]};
    }
}

static void resolve_steps(elk_plan_runner *runner)
{
    const elk_plan *plan = runner->plan;
    void **operands = runner->operands;
    runner->moving_count = 0;
    for (size_t i = 0; i < plan->node_count; i++) {
        const elk_node *node = &plan->nodes[i];
        const size_t input_count = elk_padded_input_count(node->operation);
        elk_run *run = &runner->runs[i];
        *run = elk_step_run(&node->step, runner->arena + node->scratch_offset);
        run->output_table = node->output_table;
        run->output_stride = node->output_stride
                                 ? node->output_stride
                                 : elk_tensor_row_bytes(&plan->values[node->op->outputs[0]].tensor);
        run->inputs = memset(operands, 0, input_count * sizeof *operands);
        resolve_operands(runner, node->inputs, node->step.input_count, operands);
        operands += input_count;
        run->outputs = operands;
        resolve_operands(runner, node->op->outputs, node->op->output_count, operands);
        operands += node->op->output_count;
    }
}

static void copy_unless_same(void *to, const void *from, size_t bytes)
{
    if (to != from && bytes) memmove(to, from, bytes);
}

void elk_plan_runner_start(elk_plan_runner *runner, uint8_t *arena)
{
    if (runner->arena != arena) {
        runner->arena = arena;
        resolve_steps(runner);
    }
    for (size_t i = 0; i < runner->moving_count; i++)
        *runner->moving[i].operand = elk_plan_runner_address(runner, runner->moving[i].value);
    const elk_plan *plan = runner->plan;
    for (size_t i = 0; i < plan->segment->inputs.count; i++) {
        const elk_port *port = &plan->segment->inputs.ports[i];
        if (!port->is_key)
            copy_unless_same(elk_plan_runner_address(runner, port->value), runner->inputs[i],
                             plan->values[port->value].tensor.bytes);
    }
    runner->next_step = 0;
}

elk_status elk_plan_runner_advance(elk_plan_runner *runner, const elk_run_context *context,
                                   bool is_described, const elk_node **out_external)
{
    const elk_plan *plan = runner->plan;
    *out_external = NULL;
    while (runner->next_step < plan->node_count) {
        const size_t step = runner->next_step++;
        const elk_node *node = &plan->nodes[step];
        if (node->kind == ELK_NODE_EXTERNAL) {
            *out_external = node;
            return ELK_OK;
        }
        runner->runs[step].pool = context->pool;
        const elk_status status = node->step.run(&runner->runs[step]);
        if (status != ELK_OK) return elk_operation_fail(node->operation, status);
        ELK_TRY(elk_report_step(context, is_described ? node->operation->plan_index : ELK_NONE));
    }
    for (size_t i = 0; i < plan->segment->outputs.count; i++) {
        const int32_t value = plan->segment->outputs.ports[i].value;
        copy_unless_same(runner->outputs[i], elk_plan_runner_address(runner, value),
                         plan->values[value].tensor.bytes);
    }
    return ELK_OK;
}
