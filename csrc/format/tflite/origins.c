/* Follows each output back to the operator that computes its values. */
#include "format/tflite/origins.h"

#include "format/flat/flexbuffer.h"

/* Far more than converters leave. It also ends the walk in a graph with a cycle. */
enum { MAX_STEPS_BACK = 16 };

static const char DETECTION[] = "TFLite_Detection_PostProcess";

/* Whether its first input means the same as its output. */
static bool keeps_meaning(const elk_operator *op)
{
    switch (op->code) {
    case ELK_OP_CAST:
    case ELK_OP_DEQUANTIZE:
    case ELK_OP_EXPAND_DIMS:
    case ELK_OP_QUANTIZE:
    case ELK_OP_RESHAPE:
    case ELK_OP_RESIZE_BILINEAR:
    case ELK_OP_RESIZE_NEAREST_NEIGHBOR:
    case ELK_OP_SQUEEZE:
    case ELK_OP_TRANSPOSE: return op->input_count > 0 && op->inputs[0] != ELK_NO_TENSOR;
    default: return false;
    }
}

/* The matrix product or convolution to which `op` only adds a bias, or else `op` itself. */
static const elk_operator *before_bias(const elk_subgraph *graph,
                                       const elk_operator *const *producers, const elk_operator *op)
{
    if (op->code != ELK_OP_ADD || op->input_count != 2 ||
        elk_lists_tensor(op->inputs, 2, ELK_NO_TENSOR) || !graph->tensors[op->inputs[1]].data)
        return op;
    const elk_operator *layer = producers[op->inputs[0]];
    const bool is_linear =
        layer && (layer->code == ELK_OP_BATCH_MATMUL || layer->code == ELK_OP_CONV_2D ||
                  layer->code == ELK_OP_FULLY_CONNECTED || layer->code == ELK_OP_TRANSPOSE_CONV);
    return is_linear ? layer : op;
}

static const char *detection_role(const elk_operator *op, int32_t tensor_index)
{
    static const char *const roles[] = {"boxes", "classes", "scores", "count"};
    for (size_t i = 0; i < op->output_count && i < ELK_COUNT_OF(roles); i++)
        if (op->outputs[i] == tensor_index) return roles[i];
    return "";
}

static int32_t detection_classes(const elk_operator *op)
{
    elk_reader reader = {.data = op->custom_options.data, .size = op->custom_options.size};
    const int64_t count =
        elk_flex_integer(elk_flex_lookup(elk_flex_root(&reader), "num_classes"), 0);
    return count > 0 && count <= INT32_MAX ? (int32_t)count : 0;
}

static int32_t arg_max_choices(const elk_subgraph *graph, const elk_operator *op)
{
    if (op->input_count != 2 || elk_lists_tensor(op->inputs, 2, ELK_NO_TENSOR)) return 0;
    const elk_tensor *scores = &graph->tensors[op->inputs[0]];
    const elk_tensor *along = &graph->tensors[op->inputs[1]];
    if (!along->data || along->count != 1) return 0;
    int64_t axis = INT32_MAX;
    if (along->dtype == ELK_INT32) axis = *(const int32_t *)along->data;
    if (along->dtype == ELK_INT64) axis = *(const int64_t *)along->data;
    if (axis < 0) axis += scores->shape.rank;
    if (axis < 0 || axis >= scores->shape.rank || scores->open_axes >> axis & 1) return 0;
    return scores->shape.dims[axis];
}

static void trace(const elk_subgraph *graph, const elk_operator *const *producers,
                  elk_tensor_info *output)
{
    int32_t index = output->tensor_index;
    if (index < 0 || (size_t)index >= graph->tensor_count) return;
    for (int i = 0; i < MAX_STEPS_BACK && producers[index] && keeps_meaning(producers[index]); i++)
        index = producers[index]->inputs[0];
    if (!producers[index]) return;
    const elk_operator *op = before_bias(graph, producers, producers[index]);

    /* The name must outlive the model, so only those of builtins will do. */
    const char *name = elk_builtin_name(op->code);
    output->last_operator = name ? name : "";
    if (op->code == ELK_OP_ARG_MAX) output->class_count = arg_max_choices(graph, op);
    if (elk_operator_is_custom(op, DETECTION)) {
        output->role = detection_role(op, index);
        if (op->output_count > 1 && op->outputs[1] == index)
            output->class_count = detection_classes(op);
    }
}

elk_status elk_description_trace_origins(elk_description *description, const elk_subgraph *graph)
{
    for (size_t i = 0; i < description->summary.input_count; i++)
        description->inputs[i].role = description->inputs[i].last_operator = "";

    const elk_operator **producers = calloc(graph->tensor_count + 1, sizeof *producers);
    if (!producers) return elk_out_of_memory();
    for (size_t i = 0; i < graph->operator_count; i++) {
        const elk_operator *op = &graph->operators[i];
        for (size_t k = 0; k < op->output_count; k++) producers[op->outputs[k]] = op;
    }
    for (size_t i = 0; i < description->summary.output_count; i++) {
        description->outputs[i].role = description->outputs[i].last_operator = "";
        trace(graph, producers, &description->outputs[i]);
    }
    free(producers);
    return ELK_OK;
}
