/* Walks back from the outputs, and stops at the inputs. */
#include "graph/passes/select.h"

typedef struct tensor_flags {
    bool is_input, is_read;
} tensor_flags;

/* Whether the operator computes, or may rewrite, a tensor that is read. */
static bool is_needed(const elk_subgraph *graph, const tensor_flags *flags, const elk_operator *op)
{
    for (size_t i = 0; i < op->output_count; i++)
        if (flags[op->outputs[i]].is_read && !flags[op->outputs[i]].is_input) return true;
    for (size_t i = 0; i < op->input_count; i++) {
        const int32_t input = op->inputs[i];
        if (input != ELK_NO_TENSOR && flags[input].is_read && graph->tensors[input].is_variable)
            return true;
    }
    return false;
}

elk_status elk_select_operators(const elk_subgraph *graph, const elk_tensor_names *inputs,
                                const elk_tensor_names *outputs, elk_region *memory,
                                bool **out_is_selected)
{
    tensor_flags *flags = elk_region_allocate(memory, graph->tensor_count, sizeof *flags);
    bool *is_selected = elk_region_allocate(memory, graph->operator_count, sizeof *is_selected);
    if (!flags || !is_selected) return elk_out_of_memory();
    for (size_t i = 0; i < inputs->count; i++) flags[inputs->tensors[i]].is_input = true;
    for (size_t i = 0; i < outputs->count; i++) flags[outputs->tensors[i]].is_read = true;
    for (size_t i = graph->operator_count; i-- > 0;) {
        const elk_operator *op = &graph->operators[i];
        is_selected[i] = is_needed(graph, flags, op);
        for (size_t k = 0; is_selected[i] && k < op->input_count; k++)
            if (op->inputs[k] != ELK_NO_TENSOR) flags[op->inputs[k]].is_read = true;
    }
    *out_is_selected = is_selected;
    return ELK_OK;
}
