/* A breadth-first search through the options that name subgraphs. */
#include "graph/call_graph.h"

#include "graph/registry.h"

typedef struct search {
    const elk_model *model;
    bool *is_listed;
    int32_t *subgraphs;
    size_t count;
} search;

/* The operator's `create` reports damaged options and a wrong index. */
static void add(search *found, int64_t index)
{
    if (index < 0 || (size_t)index >= found->model->subgraph_count || found->is_listed[index])
        return;
    found->is_listed[index] = true;
    found->subgraphs[found->count++] = (int32_t)index;
}

static void add_callees(search *found, const elk_operator *op)
{
    const elk_operator_definition *definition = elk_registry_find(op);
    if (!definition || !(definition->subgraph_options || definition->lists_subgraphs)) return;
    elk_reader reader = {.data = found->model->file.data, .size = found->model->file.size};
    const elk_table options = elk_flatbuffer_table_at(&reader, op->options_position);
    for (int option = 0; definition->subgraph_options >> option; option++)
        if (definition->subgraph_options >> option & 1)
            add(found, elk_table_int32(options, option, 0));
    if (!definition->lists_subgraphs) return;
    const elk_vector list = elk_table_vector(options, 0, sizeof(int32_t));
    for (size_t i = 0; i < elk_min_size(list.count, ELK_MAX_BRANCHES); i++)
        add(found, elk_vector_integer(list, i));
}

elk_status elk_list_reachable(const elk_model *model, int32_t root, int32_t *out_subgraphs,
                              size_t *out_count)
{
    search found = {model, calloc(model->subgraph_count, sizeof(bool)), NULL, 0};
    if (!found.is_listed) return elk_out_of_memory();
    found.subgraphs = out_subgraphs;
    add(&found, root);
    for (size_t next = 0; next < found.count && found.count < model->subgraph_count; next++) {
        const elk_subgraph *graph = &model->subgraphs[found.subgraphs[next]];
        for (size_t i = 0; i < graph->operator_count; i++)
            add_callees(&found, &graph->operators[i]);
    }
    free(found.is_listed);
    *out_count = found.count;
    return ELK_OK;
}
