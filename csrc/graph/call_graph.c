/* A breadth-first search through the options that name subgraphs. */
#include "graph/call_graph.h"

#include "graph/registry.h"

elk_status elk_list_reachable(const elk_model *model, int32_t root, int32_t *out_subgraphs,
                              size_t *out_count)
{
    bool *is_listed = calloc(model->subgraph_count, sizeof *is_listed);
    if (!is_listed) return elk_out_of_memory();
    size_t count = 0;
    is_listed[out_subgraphs[count++] = root] = true;
    for (size_t next = 0; next < count && count < model->subgraph_count; next++) {
        const elk_subgraph *graph = &model->subgraphs[out_subgraphs[next]];
        for (size_t i = 0; i < graph->operator_count; i++) {
            const elk_operator *op = &graph->operators[i];
            const elk_operator_definition *definition = elk_registry_find(op);
            for (int option = 0; definition && definition->subgraph_options >> option; option++) {
                /* The operator's `create` reports damaged options and a wrong index. */
                elk_reader reader = {.data = model->file.data, .size = model->file.size};
                const int32_t callee = elk_table_int32(
                    elk_flatbuffer_table_at(&reader, op->options_position), option, 0);
                if (definition->subgraph_options >> option & 1 && callee >= 0 &&
                    (size_t)callee < model->subgraph_count && !is_listed[callee])
                    is_listed[out_subgraphs[count++] = callee] = true;
            }
        }
    }
    free(is_listed);
    *out_count = count;
    return ELK_OK;
}
