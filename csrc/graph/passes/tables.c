/* Computing tables by running operators on every 8-bit value, and fusing them into producers. */
#include "graph/passes/tables.h"

#include "graph/trial.h"

/* Less than this takes no longer than waking a thread. */
enum { LOOKUP_TASK_BYTES = 64 << 10 };

static void lookup_task(void *context, size_t index, int worker)
{
    (void)worker;
    const elk_run *run = context;
    const elk_lookup *lookup = run->parameters;
    const size_t first = index * LOOKUP_TASK_BYTES;
    run->kernels->elementwise.lookup(
        (const uint8_t *)run->inputs[0] + first, (uint8_t *)run->outputs[0] + first,
        elk_min_size(LOOKUP_TASK_BYTES, lookup->count - first), lookup->table);
}

elk_status elk_run_lookup(const elk_run *run)
{
    const elk_lookup *lookup = run->parameters;
    elk_thread_pool_run(run->pool, elk_divide_up(lookup->count, LOOKUP_TASK_BYTES), lookup_task,
                        (void *)run);
    return ELK_OK;
}

static bool is_8_bit(const elk_tensor *tensor)
{
    return ELK_TYPE(tensor->dtype) & ELK_TYPES_8_BIT;
}

/* The one 8-bit value that all the inputs but scalar constants come from, or ELK_NO_TENSOR. */
static int32_t common_source(const elk_graph *graph, const elk_operator *op)
{
    const elk_tensor *output = &graph->values[op->outputs[0]].tensor;
    int32_t source = ELK_NO_TENSOR;
    for (size_t i = 0; i < op->input_count; i++) {
        if (op->inputs[i] == ELK_NO_TENSOR) continue;
        const elk_tensor *input = &graph->values[op->inputs[i]].tensor;
        if (input->data && input->count == 1) continue;
        if (input->data || input->is_variable || input->count != output->count ||
            input->scale_count > 1)
            return ELK_NO_TENSOR;
        const elk_value *home = elk_graph_home(graph, op->inputs[i]);
        if (!home->table && !is_8_bit(input)) return ELK_NO_TENSOR;
        const int32_t own_source = home->table ? home->source : home->home;
        if (source != ELK_NO_TENSOR && source != own_source) return ELK_NO_TENSOR;
        source = own_source;
    }
    return output->scale_count > 1 ? ELK_NO_TENSOR : source;
}

/* Runs the node with each input replaced by its values for every value of the source. */
static elk_status run_on_every_value(elk_graph *graph, const elk_node *node, elk_trial *trial)
{
    uint8_t identity[ELK_TABLE_ENTRIES + ELK_TENSOR_SLACK];
    for (size_t i = 0; i < sizeof identity; i++) identity[i] = (uint8_t)i;

    const elk_operator *op = node->op;
    ELK_TRY(elk_trial_begin(trial, graph, node, &trial->temporary));
    for (size_t i = 0; i < op->input_count; i++)
        if (trial->step.inputs[i] && !trial->inputs[i].data)
            elk_tensor_set_shape(&trial->inputs[i], &(elk_shape){1, {ELK_TABLE_ENTRIES}});
    ELK_TRY(elk_trial_prepare(trial));
    ELK_SUPPORT(trial->outputs[0].count == ELK_TABLE_ENTRIES, "it is not element-wise");

    for (size_t i = 0; i < op->input_count; i++) {
        if (!trial->step.inputs[i] || trial->inputs[i].data) continue;
        const void *table = elk_graph_home(graph, op->inputs[i])->table;
        trial->inputs[i].data = table ? table : identity;
    }
    return elk_trial_evaluate(trial, (elk_region *[]){&graph->memory});
}

static bool is_identity(const uint8_t *table)
{
    for (size_t i = 0; i < ELK_TABLE_ENTRIES; i++)
        if (table[i] != i) return false;
    return true;
}

static elk_status become_lookup(elk_graph *graph, elk_node *node, int32_t source,
                                const uint8_t *table)
{
    elk_region_free(&node->memory);
    elk_lookup *lookup = elk_region_allocate(&node->memory, 1, sizeof *lookup);
    if (!lookup) return elk_out_of_memory();
    *lookup = (elk_lookup){graph->values[source].tensor.count, table};
    node->kind = ELK_NODE_TABLE;
    node->inputs[0] = source;
    node->step = (elk_step){
        .input_count = 1,
        .output_count = 1,
        .kernels = &graph->kernels,
        .run = elk_run_lookup,
        .parameters = lookup,
        .table = table,
        .in_place_inputs = 1,
        .is_alias = is_identity(table),
    };
    return ELK_OK;
}

elk_status elk_tabulate(elk_graph *graph, elk_node *node)
{
    if (node->step.is_alias || !(node->definition->is_elementwise || node->step.table))
        return ELK_OK;
    const int32_t source = common_source(graph, node->op);
    if (source == ELK_NO_TENSOR) return ELK_OK;

    elk_trial trial;
    const elk_status status = run_on_every_value(graph, node, &trial);
    const void *table = status == ELK_OK ? trial.outputs[0].data : NULL;
    elk_trial_end(&trial);
    /* An operator that refuses some value, such as a divisor of 0, just stays as it is. */
    if (!table) return status == ELK_OUT_OF_MEMORY ? status : ELK_OK;

    elk_value *output = &graph->values[node->op->outputs[0]];
    output->table = table;
    output->source = source;
    return is_8_bit(&output->tensor) ? become_lookup(graph, node, source, table) : ELK_OK;
}

static void fuse_into_producer(elk_graph *graph, elk_node *lookup)
{
    const int32_t source = elk_graph_home(graph, lookup->inputs[0])->home;
    elk_value *input = &graph->values[source];
    elk_value *output = &graph->values[lookup->op->outputs[0]];
    elk_node *producer = input->producer;
    if (!producer || !producer->step.accepts_output_table || producer->output_table ||
        producer->op->outputs[0] != source || input->readers != 1)
        return;
    producer->output_table = lookup->step.table;
    lookup->kind = ELK_NODE_REMOVED;
    input->readers = output->readers;
    output->home = source;
}

void elk_graph_fuse_tables(elk_graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].kind == ELK_NODE_TABLE) fuse_into_producer(graph, &graph->nodes[i]);

    /* What had its home in a fused look-up's output follows that to the producer's. */
    for (size_t i = 0; i < graph->model->tensor_count; i++)
        graph->values[i].home = elk_graph_home(graph, (int32_t)i)->home;
    for (elk_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (size_t i = 0; i < node->step.input_count; i++)
            if (node->inputs[i] != ELK_NO_TENSOR)
                node->inputs[i] = graph->values[node->inputs[i]].home;
}
