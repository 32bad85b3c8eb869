/* Finding inputs by their names in the main graph and in the signatures. */
#include "graph/fixed_shapes.h"

#include "graph/registry.h"

static int32_t find_in_main_graph(const elk_model *model, const elk_input_shape *wanted)
{
    const elk_subgraph *graph = &model->subgraphs[0];
    for (size_t i = 0; i < graph->input_count; i++)
        if (wanted->name ? !strcmp(graph->tensors[graph->inputs[i]].name, wanted->name)
                         : i == wanted->index)
            return graph->inputs[i];
    return ELK_NO_TENSOR;
}

static int32_t find_in_signature(const elk_signature_def *signature, const elk_input_shape *wanted)
{
    for (size_t i = 0; wanted->name && i < signature->inputs.count; i++)
        if (!strcmp(signature->inputs.names[i], wanted->name)) return signature->inputs.tensors[i];
    return ELK_NO_TENSOR;
}

/* A name that several entry points use means that input in each of their subgraphs. */
static int32_t find_input(const elk_model *model, int32_t subgraph, const elk_input_shape *wanted)
{
    int32_t found = subgraph == 0 ? find_in_main_graph(model, wanted) : ELK_NO_TENSOR;
    for (size_t i = 0; found == ELK_NO_TENSOR && i < model->signature_count; i++)
        if (model->signatures[i].subgraph == subgraph)
            found = find_in_signature(&model->signatures[i], wanted);
    return found;
}

static elk_status expect_input(const elk_model *model, const elk_input_shape *wanted)
{
    if (find_in_main_graph(model, wanted) != ELK_NO_TENSOR) return ELK_OK;
    for (size_t i = 0; i < model->signature_count; i++)
        if (find_in_signature(&model->signatures[i], wanted) != ELK_NO_TENSOR) return ELK_OK;

    const elk_subgraph *graph = &model->subgraphs[0];
    if (!wanted->name)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "a shape is given for input %zu, but the model has %zu inputs",
                        wanted->index, graph->input_count);
    elk_name_list names = {0};
    for (size_t i = 0; i < graph->input_count; i++)
        elk_name_list_add(&names, graph->tensors[graph->inputs[i]].name);
    for (size_t i = 0; i < model->signature_count; i++)
        for (size_t k = 0; k < model->signatures[i].inputs.count; k++)
            elk_name_list_add(&names, model->signatures[i].inputs.names[k]);
    return elk_fail(ELK_INVALID_ARGUMENT,
                    "a shape is given for '%.100s', but the model's inputs are: %s", wanted->name,
                    names.text);
}

elk_status elk_check_fixed_shapes(const elk_model *model, const elk_input_shape *shapes,
                                  size_t count)
{
    for (size_t i = 0; i < count; i++) ELK_TRY(expect_input(model, &shapes[i]));
    return ELK_OK;
}

elk_status elk_set_input_shape(elk_tensor *input, const elk_shape *shape)
{
    if (!elk_tensor_set_shape(input, shape))
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "input '%s' cannot have the shape %s, which is negative or over %d bytes",
                        input->name, elk_shape_text(shape).text, ELK_MAX_TENSOR_BYTES);
    input->open_axes = 0;
    return ELK_OK;
}

static elk_shape shape_of(const elk_input_shape *given)
{
    elk_shape shape = {.rank = given->rank};
    memcpy(shape.dims, given->shape, (size_t)given->rank * sizeof *shape.dims);
    return shape;
}

elk_status elk_fix_shapes(const elk_model *model, int32_t subgraph, const elk_input_shape *shapes,
                          size_t count, elk_tensor *tensors)
{
    const elk_subgraph *graph = &model->subgraphs[subgraph];
    /* The second round finds an input that was given two shapes under two names. */
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < count; i++) {
            const int32_t index = find_input(model, subgraph, &shapes[i]);
            if (!elk_lists_tensor(graph->inputs, graph->input_count, index)) continue;
            const elk_shape shape = shape_of(&shapes[i]);
            if (round == 1 && !elk_shape_equal(&tensors[index].shape, &shape))
                return elk_fail(ELK_INVALID_ARGUMENT, "input '%s' is given two different shapes",
                                tensors[index].name);
            ELK_TRY(elk_set_input_shape(&tensors[index], &shape));
        }
    }
    return ELK_OK;
}
