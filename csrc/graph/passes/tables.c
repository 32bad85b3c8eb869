/* Computing tables by running operators on every 8-bit value, and fusing them into producers. */
#include "graph/passes/tables.h"

#include "graph/lookup.h"

static bool is_8_bit(const elk_tensor *tensor)
{
    return ELK_TYPE(tensor->dtype) & ELK_TYPES_8_BIT;
}

static bool is_constant(const elk_plan *plan, int32_t tensor_index)
{
    return plan->values[tensor_index].origin == ELK_ORIGIN_CONSTANT;
}

/* The one 8-bit value that all the inputs but scalar constants come from, or ELK_NO_TENSOR. */
static int32_t common_source(const elk_plan *plan, const elk_operator *op)
{
    const elk_tensor *output = &plan->values[op->outputs[0]].tensor;
    int32_t source = ELK_NO_TENSOR;
    for (size_t i = 0; i < op->input_count; i++) {
        if (op->inputs[i] == ELK_NO_TENSOR) continue;
        const elk_tensor *input = &plan->values[op->inputs[i]].tensor;
        if (is_constant(plan, op->inputs[i]) && input->count == 1) continue;
        if (is_constant(plan, op->inputs[i]) || input->is_variable ||
            input->count != output->count || input->scale_count > 1 || input->blocks)
            return ELK_NO_TENSOR;
        const elk_value *home = elk_plan_home(plan, op->inputs[i]);
        if (!home->table && !is_8_bit(input)) return ELK_NO_TENSOR;
        const int32_t own_source = home->table ? home->source : home->home;
        if (source != ELK_NO_TENSOR && source != own_source) return ELK_NO_TENSOR;
        source = own_source;
    }
    return output->scale_count > 1 ? ELK_NO_TENSOR : source;
}

/* Runs the node with each input replaced by its values for every value of the source. */
static elk_status run_on_every_value(elk_plan *plan, const elk_node *node,
                                     elk_step_builder *builder)
{
    uint8_t identity[ELK_TABLE_ENTRIES + ELK_TENSOR_SLACK];
    for (size_t i = 0; i < sizeof identity; i++) identity[i] = (uint8_t)i;

    const elk_operator *op = node->op;
    ELK_TRY(elk_builder_begin(builder, plan->context, node->operation, plan->tensors, &plan->budget,
                              &builder->temporary));
    for (size_t i = 0; i < op->input_count; i++)
        if (builder->step.inputs[i] && !is_constant(plan, op->inputs[i]))
            elk_tensor_set_shape(&builder->inputs[i], &(elk_shape){1, {ELK_TABLE_ENTRIES}});
    ELK_TRY(elk_builder_reshape(builder));
    ELK_SUPPORT(builder->outputs[0].count == ELK_TABLE_ENTRIES, "it is not element-wise");

    for (size_t i = 0; i < op->input_count; i++) {
        if (!builder->step.inputs[i] || is_constant(plan, op->inputs[i])) continue;
        const void *table = elk_plan_home(plan, op->inputs[i])->table;
        builder->inputs[i].data = table ? table : identity;
    }
    return elk_builder_evaluate(builder, (elk_region *[]){&plan->memory});
}

static bool is_identity(const uint8_t *table)
{
    for (size_t i = 0; i < ELK_TABLE_ENTRIES; i++)
        if (table[i] != i) return false;
    return true;
}

static elk_status become_lookup(elk_plan *plan, elk_node *node, int32_t source,
                                const uint8_t *table)
{
    elk_region_free(&node->memory);
    elk_lookup *lookup = elk_region_allocate(&node->memory, 1, sizeof *lookup);
    if (!lookup) return elk_out_of_memory();
    *lookup = (elk_lookup){plan->values[source].tensor.count, table};
    node->kind = ELK_NODE_TABLE;
    node->inputs[0] = source;
    node->step = (elk_step){
        .input_count = 1,
        .output_count = 1,
        .kernels = &plan->context->kernels,
        .run = elk_run_lookup,
        .parameters = lookup,
        .table = table,
        .in_place_inputs = 1,
        .is_alias = is_identity(table),
    };
    return ELK_OK;
}

elk_status elk_tabulate(elk_plan *plan, elk_node *node)
{
    if (node->step.is_alias || !(node->operation->definition->is_elementwise || node->step.table))
        return ELK_OK;
    const int32_t source = common_source(plan, node->op);
    if (source == ELK_NO_TENSOR) return ELK_OK;

    elk_step_builder builder;
    const elk_status status = run_on_every_value(plan, node, &builder);
    const void *table = status == ELK_OK ? builder.outputs[0].data : NULL;
    elk_builder_end(&builder);
    /* An operator that refuses some value, such as a divisor of 0, just stays as it is. */
    if (!table) return status == ELK_OUT_OF_MEMORY ? status : ELK_OK;

    elk_value *output = &plan->values[node->op->outputs[0]];
    output->table = table;
    output->source = source;
    return is_8_bit(&output->tensor) ? become_lookup(plan, node, source, table) : ELK_OK;
}

static void fuse_into_producer(elk_plan *plan, elk_node *lookup)
{
    const int32_t source = elk_plan_home(plan, lookup->inputs[0])->home;
    elk_value *input = &plan->values[source];
    elk_value *output = &plan->values[lookup->op->outputs[0]];
    elk_node *producer = input->producer;
    if (!producer || !producer->step.accepts_output_table || producer->output_table ||
        producer->op->outputs[0] != source || input->readers != 1)
        return;
    producer->output_table = lookup->step.table;
    lookup->kind = ELK_NODE_REMOVED;
    input->readers = output->readers;
    output->home = source;
}

void elk_plan_fuse_tables(elk_plan *plan)
{
    for (size_t i = 0; i < plan->node_count; i++)
        if (plan->nodes[i].kind == ELK_NODE_TABLE) fuse_into_producer(plan, &plan->nodes[i]);

    /* What had its home in a fused look-up's output follows that to the producer's. */
    for (size_t i = 0; i < plan->value_count; i++)
        plan->values[i].home = elk_plan_home(plan, (int32_t)i)->home;
    for (elk_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++)
        for (size_t i = 0; i < node->step.input_count; i++)
            if (node->inputs[i] != ELK_NO_TENSOR)
                node->inputs[i] = plan->values[node->inputs[i]].home;
}
