/* Freeing a parsed model, and looking things up in it. */
#include "format/tflite/model.h"

void elk_model_destroy(elk_model *model)
{
    if (!model) return;
    elk_region_free(&model->memory);
    free(model);
}

int32_t elk_subgraph_find_tensor(const elk_subgraph *subgraph, const char *name)
{
    for (size_t i = 0; i < subgraph->tensor_count; i++)
        if (!strcmp(subgraph->tensors[i].name, name)) return (int32_t)i;
    return ELK_NO_TENSOR;
}

bool elk_operator_is_custom(const elk_operator *op, const char *name)
{
    return name && op->code == ELK_OP_CUSTOM && !strcmp(op->name, name);
}

bool elk_subgraph_is_compiled(const elk_subgraph *subgraph)
{
    for (size_t i = 0; i < subgraph->operator_count; i++)
        if (elk_operator_is_custom(&subgraph->operators[i], ELK_EDGETPU_OPERATOR)) return true;
    return false;
}
