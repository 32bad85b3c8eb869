/* Removing the steps whose results nothing reads. */
#include "graph/passes/passes.h"

/* Whether the operator computes a value that is read, or may rewrite a variable. */
static bool is_needed(const elk_plan *plan, const elk_operator *op)
{
    for (size_t i = 0; i < op->output_count; i++)
        if (plan->values[op->outputs[i]].readers) return true;
    for (size_t i = 0; i < op->input_count; i++) {
        if (op->inputs[i] == ELK_NO_TENSOR) continue;
        const elk_value *value = &plan->values[op->inputs[i]];
        if (value->readers && value->tensor.is_variable) return true;
    }
    return false;
}

void elk_plan_prune(elk_plan *plan)
{
    /* The next run reads the variables. */
    for (size_t i = 0; i < plan->value_count; i++)
        plan->values[i].readers = plan->values[i].origin == ELK_ORIGIN_VARIABLE;
    const elk_port_list *outputs = &plan->segment->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        elk_plan_home(plan, outputs->ports[i].value)->readers++;
    for (size_t i = plan->node_count; i-- > 0;) {
        elk_node *node = &plan->nodes[i];
        if (node->kind == ELK_NODE_REMOVED) continue;
        if (node->kind != ELK_NODE_EXTERNAL && !is_needed(plan, node->op)) {
            node->kind = ELK_NODE_REMOVED;
            continue;
        }
        for (size_t k = 0; k < node->step.input_count; k++)
            if (node->inputs[k] != ELK_NO_TENSOR) elk_plan_home(plan, node->inputs[k])->readers++;
    }
}
