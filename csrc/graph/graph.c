/* Building a graph: choosing its operators, then running the passes of plan.h. */
#include "graph/passes/tables.h"
#include "graph/plan.h"
#include "graph/registry.h"

elk_status elk_node_fail(const elk_graph *graph, const elk_node *node, elk_status status)
{
    return elk_fail(status, "%s (operator %td): %s", node->op->name,
                    node->op - graph->model->operators, elk_last_error());
}

static elk_status copy_indices(elk_graph *graph, const int32_t *indices, size_t count,
                               int32_t **out_copy)
{
    int32_t *copy = elk_region_allocate(&graph->memory, count, sizeof *copy);
    if (!copy) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        if (indices[i] < 0 || (size_t)indices[i] >= graph->model->tensor_count)
            return elk_fail(ELK_INVALID_ARGUMENT, "the model has no tensor %d", indices[i]);
        copy[i] = indices[i];
    }
    *out_copy = copy;
    return ELK_OK;
}

static elk_status set_boundary(elk_graph *graph, const elk_graph_options *options)
{
    const elk_model *model = graph->model;
    const bool is_part = options->outputs != NULL;
    graph->input_count = is_part ? options->input_count : model->input_count;
    graph->output_count = is_part ? options->output_count : model->output_count;
    ELK_TRY(copy_indices(graph, is_part ? options->inputs : model->inputs, graph->input_count,
                         &graph->inputs));
    return copy_indices(graph, is_part ? options->outputs : model->outputs, graph->output_count,
                        &graph->outputs);
}

static elk_status create_values(elk_graph *graph)
{
    const elk_model *model = graph->model;
    graph->values = elk_region_allocate(&graph->memory, model->tensor_count, sizeof(elk_value));
    if (!graph->values) return elk_out_of_memory();
    for (size_t i = 0; i < model->tensor_count; i++) {
        elk_value *value = &graph->values[i];
        value->tensor = model->tensors[i];
        value->home = (int32_t)i;
        if (value->tensor.data) value->origin = ELK_ORIGIN_CONSTANT;
        if (value->tensor.is_variable) value->origin = ELK_ORIGIN_STATE;
    }
    for (size_t i = 0; i < graph->input_count; i++) {
        elk_value *value = &graph->values[graph->inputs[i]];
        ELK_REQUIRE(value->origin != ELK_ORIGIN_INPUT, "the model lists input '%s' twice",
                    value->tensor.name);
        value->origin = ELK_ORIGIN_INPUT;
        value->tensor.data = NULL;
    }
    return ELK_OK;
}

static elk_status create_nodes(elk_graph *graph, const char *external_operator)
{
    const elk_model *model = graph->model;
    graph->nodes = elk_region_allocate(&graph->memory, model->operator_count, sizeof(elk_node));
    if (!graph->nodes) return elk_out_of_memory();
    graph->node_count = model->operator_count;
    for (size_t i = 0; i < graph->node_count; i++) {
        elk_node *node = &graph->nodes[i];
        node->op = &model->operators[i];
        const bool is_external = elk_operator_is_custom(node->op, external_operator);
        node->kind = is_external ? ELK_NODE_EXTERNAL : ELK_NODE_HOST;
        node->definition = is_external ? NULL : elk_registry_find(node->op);
    }
    return ELK_OK;
}

/* Whether the operator computes, or may rewrite, a value that is read. */
static bool is_needed(const elk_graph *graph, const elk_operator *op)
{
    for (size_t i = 0; i < op->output_count; i++) {
        const elk_value *value = &graph->values[op->outputs[i]];
        if (value->readers && value->origin != ELK_ORIGIN_INPUT) return true;
    }
    for (size_t i = 0; i < op->input_count; i++) {
        if (op->inputs[i] == ELK_NO_TENSOR) continue;
        const elk_value *value = &graph->values[op->inputs[i]];
        if (value->readers && value->tensor.is_variable) return true;
    }
    return false;
}

static void count_readers(elk_graph *graph, const int32_t *indices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (indices[i] != ELK_NO_TENSOR) elk_graph_home(graph, indices[i])->readers++;
}

/* Before the nodes are prepared, keeps only those between the graph's inputs and its outputs. */
static void select_part(elk_graph *graph)
{
    count_readers(graph, graph->outputs, graph->output_count);
    for (size_t i = graph->node_count; i-- > 0;) {
        elk_node *node = &graph->nodes[i];
        if (is_needed(graph, node->op))
            count_readers(graph, node->op->inputs, node->op->input_count);
        else
            node->kind = ELK_NODE_REMOVED;
    }
}

void elk_graph_prune(elk_graph *graph)
{
    /* The next run reads the state. */
    for (size_t i = 0; i < graph->model->tensor_count; i++)
        graph->values[i].readers = graph->values[i].origin == ELK_ORIGIN_STATE;
    count_readers(graph, graph->outputs, graph->output_count);
    for (size_t i = graph->node_count; i-- > 0;) {
        elk_node *node = &graph->nodes[i];
        if (node->kind == ELK_NODE_REMOVED) continue;
        if (node->kind == ELK_NODE_EXTERNAL || is_needed(graph, node->op))
            count_readers(graph, node->inputs, node->step.input_count);
        else
            node->kind = ELK_NODE_REMOVED;
    }
}

static elk_status expect_definitions(const elk_graph *graph)
{
    elk_name_list missing = {0};
    for (size_t i = 0; i < graph->node_count; i++) {
        const elk_node *node = &graph->nodes[i];
        if (node->kind != ELK_NODE_HOST || node->definition) continue;
        ELK_SUPPORT(!elk_operator_is_custom(node->op, ELK_EDGETPU_OPERATOR),
                    "the model is compiled, and needs an Edge TPU: load it on one, or use the "
                    ".tflite file that it was compiled from");
        elk_name_list_add(&missing, node->op->name);
    }
    ELK_SUPPORT(missing.length == 0,
                "the model uses operators that elkhorn lacks: %s. Convert it again with only those "
                "that docs/operators.md lists",
                missing.text);
    return ELK_OK;
}

/* Leaves only the steps. Values' producers are stale afterwards. */
static void drop_removed_nodes(elk_graph *graph)
{
    size_t kept = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        if (graph->nodes[i].kind == ELK_NODE_REMOVED)
            elk_region_free(&graph->nodes[i].memory);
        else
            graph->nodes[kept++] = graph->nodes[i];
    }
    graph->node_count = kept;
}

static elk_status build(elk_graph *graph, const elk_graph_options *options)
{
    ELK_TRY(elk_kernels_init(&graph->kernels));
    ELK_TRY(set_boundary(graph, options));
    ELK_TRY(create_values(graph));
    ELK_TRY(create_nodes(graph, options->external_operator));
    if (options->outputs) select_part(graph);
    ELK_TRY(expect_definitions(graph));
    ELK_TRY(elk_graph_prepare(graph));
    elk_graph_prune(graph);
    elk_graph_fuse_tables(graph);
    ELK_TRY(elk_graph_chain_layers(graph));
    ELK_TRY(elk_graph_place(graph));
    drop_removed_nodes(graph);
    return ELK_OK;
}

elk_status elk_graph_create(const elk_model *model, const elk_graph_options *options,
                            elk_graph **out_graph)
{
    elk_graph *graph = calloc(1, sizeof *graph);
    if (!graph) return elk_out_of_memory();
    graph->model = model;
    graph->threads = options->threads > 0 ? options->threads : 1;
    graph->budget = ELK_MAX_GRAPH_BYTES;
    const elk_status status = build(graph, options);
    if (status == ELK_OK)
        *out_graph = graph;
    else
        elk_graph_destroy(graph);
    return status;
}

void elk_graph_destroy(elk_graph *graph)
{
    if (!graph) return;
    for (size_t i = 0; i < graph->node_count; i++) elk_region_free(&graph->nodes[i].memory);
    for (size_t i = 0; graph->values && i < graph->model->tensor_count; i++)
        elk_region_free(&graph->values[i].folded);
    elk_region_free(&graph->memory);
    free(graph);
}
