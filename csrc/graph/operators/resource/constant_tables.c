/* Looks at how a model's entry points start, and at where it fills its hash tables. */
#include "graph/operators/resource/constant_tables.h"

enum { NO_CALLEE = -1 };

/* The subgraph that operator `number` calls, if that is a sound CALL_ONCE. */
static int32_t initializer_at(const elk_model *model, const elk_subgraph *graph, size_t number)
{
    if (number >= graph->operator_count || graph->operators[number].code != ELK_OP_CALL_ONCE)
        return NO_CALLEE;
    elk_reader reader = {.data = model->file.data, .size = model->file.size};
    const int32_t callee = elk_table_int32(
        elk_flatbuffer_table_at(&reader, graph->operators[number].options_position), 0, 0);
    return callee >= 0 && (size_t)callee < model->subgraph_count ? callee : NO_CALLEE;
}

static bool imports_constants(const elk_subgraph *graph, const elk_operator *op)
{
    if (op->code != ELK_OP_HASHTABLE_IMPORT) return false;
    for (size_t i = 1; i < op->input_count; i++) {
        if (op->inputs[i] == ELK_NO_TENSOR) return false;
        const elk_tensor *input = &graph->tensors[op->inputs[i]];
        if (!input->data && input->count > 0) return false;
    }
    return true;
}

static bool imports_as_expected(const elk_subgraph *graph, bool is_initializer)
{
    for (size_t i = 0; i < graph->operator_count; i++) {
        const elk_operator *op = &graph->operators[i];
        if (is_initializer ? op->code != ELK_OP_HASHTABLE && !imports_constants(graph, op)
                           : op->code == ELK_OP_HASHTABLE_IMPORT)
            return false;
    }
    return true;
}

bool elk_has_only_constant_tables(const elk_model *model)
{
    bool is_initializer[ELK_MAX_SUBGRAPHS] = {false};
    for (size_t number = 0;; number++) {
        const int32_t callee = initializer_at(model, &model->subgraphs[0], number);
        for (size_t i = 0; i < model->signature_count; i++)
            if (initializer_at(model, &model->subgraphs[model->signatures[i].subgraph], number) !=
                callee)
                return false;
        if (callee == NO_CALLEE) break;
        is_initializer[callee] = true;
    }
    for (size_t i = 0; i < model->subgraph_count; i++)
        if (!imports_as_expected(&model->subgraphs[i], is_initializer[i])) return false;
    return true;
}
