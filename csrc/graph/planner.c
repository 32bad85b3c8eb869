/* Sets a plan up from its segment, and runs the passes on it. */
#include "graph/planner.h"

#include "graph/passes/passes.h"
#include "graph/passes/tables.h"

static elk_status set_input(elk_plan *plan, const elk_port *port, const elk_array *given)
{
    elk_value *value = &plan->values[port->value];
    elk_tensor_set_shape(&value->tensor, &given->shape);
    value->origin = port->is_key ? ELK_ORIGIN_CONSTANT : ELK_ORIGIN_INPUT;
    if (!port->is_key) return ELK_OK;
    /* A plan outlives the bytes that a string refers to. */
    ELK_REQUIRE(given->dtype != ELK_STRING, "tensor '%s' decides a shape, but holds strings",
                value->tensor.name);
    ELK_SUPPORT(given->bytes <= ELK_MAX_KEY_INPUT_BYTES,
                "tensor '%s' is known only at run time and decides a shape, but has %zu bytes, and "
                "the limit is %d",
                value->tensor.name, given->bytes, ELK_MAX_KEY_INPUT_BYTES);
    void *copy = elk_region_allocate(&plan->memory, given->bytes + ELK_TENSOR_SLACK, 1);
    if (!copy) return elk_out_of_memory();
    value->tensor.data = memcpy(copy, given->data, given->bytes);
    return ELK_OK;
}

static elk_status create_values(elk_plan *plan, const elk_array *slots)
{
    const elk_segment *segment = plan->segment;
    plan->values = elk_region_allocate(&plan->memory, segment->tensor_count, sizeof(elk_value));
    plan->tensors = elk_region_allocate(&plan->memory, segment->tensor_count, sizeof(elk_tensor *));
    if (!plan->values || !plan->tensors) return elk_out_of_memory();
    plan->value_count = segment->tensor_count;
    for (size_t i = 0; i < plan->value_count; i++) {
        elk_value *value = &plan->values[i];
        value->tensor = *segment->tensors[i];
        value->home = (int32_t)i;
        if (value->tensor.constant_id) value->origin = ELK_ORIGIN_CONSTANT;
        plan->tensors[i] = &value->tensor;
    }
    for (size_t i = 0; i < segment->variables.count; i++)
        plan->values[segment->variables.ports[i].value].origin = ELK_ORIGIN_VARIABLE;
    for (size_t i = 0; i < segment->inputs.count; i++) {
        const elk_port *port = &segment->inputs.ports[i];
        ELK_TRY(set_input(plan, port, &slots[port->place]));
    }
    return ELK_OK;
}

static elk_status create_nodes(elk_plan *plan)
{
    const elk_segment *segment = plan->segment;
    plan->nodes = elk_region_allocate(&plan->memory, segment->operation_count, sizeof(elk_node));
    if (!plan->nodes) return elk_out_of_memory();
    plan->node_count = segment->operation_count;
    for (size_t i = 0; i < plan->node_count; i++) {
        elk_node *node = &plan->nodes[i];
        node->operation = &segment->operations[i];
        node->op = &node->operation->op;
        node->kind = node->operation->definition ? ELK_NODE_HOST : ELK_NODE_EXTERNAL;
    }
    return ELK_OK;
}

/* Leaves only the steps. Values' producers are stale afterwards. */
static void drop_removed_nodes(elk_plan *plan)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->node_count; i++) {
        if (plan->nodes[i].kind == ELK_NODE_REMOVED)
            elk_region_free(&plan->nodes[i].memory);
        else
            plan->nodes[kept++] = plan->nodes[i];
    }
    plan->node_count = kept;
}

static void count_moved_bytes(elk_plan *plan)
{
    const elk_segment *segment = plan->segment;
    for (size_t i = 0; i < segment->inputs.count; i++) {
        const elk_value *input = &plan->values[segment->inputs.ports[i].value];
        if (input->location.space != ELK_SPACE_INPUT) plan->moved_bytes += input->tensor.bytes;
    }
    for (size_t i = 0; i < segment->outputs.count; i++)
        plan->moved_bytes += plan->values[segment->outputs.ports[i].value].tensor.bytes;
    for (const elk_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++)
        for (size_t i = 0; i < node->op->output_count; i++)
            plan->moved_bytes += plan->values[node->op->outputs[i]].tensor.bytes;
}

static elk_status build(elk_plan *plan, const elk_array *slots)
{
    ELK_TRY(create_values(plan, slots));
    ELK_TRY(create_nodes(plan));
    ELK_TRY(elk_plan_reshape(plan));
    elk_plan_prune(plan);
    elk_plan_fuse_tables(plan);
    ELK_TRY(elk_plan_chain_layers(plan));
    ELK_TRY(elk_plan_place(plan));
    drop_removed_nodes(plan);
    count_moved_bytes(plan);
    return ELK_OK;
}

elk_status elk_plan_create(const elk_build_context *context, const elk_segment *segment,
                           const elk_array *slots, elk_budget budget, elk_plan **out_plan)
{
    elk_plan *plan = malloc(sizeof *plan);
    if (!plan) return elk_out_of_memory();
    *plan = (elk_plan){.references = 1, .context = context, .segment = segment, .budget = budget};
    const elk_status status = build(plan, slots);
    if (status == ELK_OK)
        *out_plan = plan;
    else
        elk_plan_release(plan);
    return status;
}

void elk_plan_release(elk_plan *plan)
{
    if (!plan || !elk_refcount_release(&plan->references)) return;
    for (size_t i = 0; i < plan->node_count; i++) elk_region_free(&plan->nodes[i].memory);
    elk_region_free(&plan->memory);
    free(plan);
}

bool elk_plan_fits(const elk_plan *plan, const elk_array *slots)
{
    const elk_port_list *inputs = &plan->segment->inputs;
    for (const elk_port *port = inputs->ports; port < inputs->ports + inputs->count; port++) {
        const elk_tensor *planned = &plan->values[port->value].tensor;
        const elk_array *given = &slots[port->place];
        if (!elk_shape_equal(&planned->shape, &given->shape)) return false;
        if (port->is_key && memcmp(planned->data, given->data, given->bytes) != 0) return false;
    }
    return true;
}
