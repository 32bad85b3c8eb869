/* Descriptions of graphs, and of models that cannot become one. */
#include <stdio.h>

#include "format/tflite/annotations.h"
#include "graph/plan.h"
#include "graph/registry.h"

enum { DETAIL_BYTES = 256, MAX_TEXT_BYTES = 64 << 20 };

/* Lets a description be filled in without a check after each allocation. */
typedef struct writer {
    elk_description *description;
    size_t text_budget; /* a file may list one long name many times */
    bool failed;
} writer;

static const char *copy_text(writer *out, const char *text)
{
    const size_t length = strlen(text);
    if (length > out->text_budget) return "...";
    out->text_budget -= length;
    const char *copy = elk_region_string(&out->description->memory, text, length);
    out->failed |= !copy;
    return copy;
}

static elk_status begin(writer *out, size_t input_count, size_t output_count, size_t plan_length)
{
    elk_description *description = elk_description_create();
    if (!description) return elk_out_of_memory();
    elk_region *memory = &description->memory;
    description->inputs = elk_region_allocate(memory, input_count, sizeof(elk_tensor_info));
    description->outputs = elk_region_allocate(memory, output_count, sizeof(elk_tensor_info));
    description->plan = elk_region_allocate(memory, plan_length, sizeof(elk_plan_entry));
    if (!description->inputs || !description->outputs || !description->plan) {
        elk_description_free(description);
        return elk_out_of_memory();
    }
    description->summary.input_count = input_count;
    description->summary.output_count = output_count;
    description->summary.plan_length = plan_length;
    *out = (writer){.description = description, .text_budget = MAX_TEXT_BYTES};
    return ELK_OK;
}

static elk_status finish(const writer *out, const elk_model *model,
                         elk_description **out_description)
{
    if (out->failed || elk_description_annotate(out->description, model) != ELK_OK) {
        elk_description_free(out->description);
        return elk_out_of_memory();
    }
    *out_description = out->description;
    return ELK_OK;
}

static elk_tensor_info describe_tensor(writer *out, const elk_tensor *tensor, int32_t index)
{
    elk_tensor_info info = {
        .name = copy_text(out, tensor->name),
        .tensor_index = index,
        .dtype = tensor->dtype,
        .rank = tensor->shape.rank,
        .scale = tensor->scale,
        .zero_point = tensor->zero_point,
        .element_count = tensor->count,
        .bytes = tensor->bytes,
        .device_rank = tensor->shape.rank,
        .padded_bytes = tensor->bytes,
    };
    memcpy(info.shape, tensor->shape.dims, (size_t)info.rank * sizeof info.shape[0]);
    memcpy(info.device_shape, info.shape, sizeof info.shape);
    memcpy(info.shape_signature, info.shape, sizeof info.shape);
    info.tensor_name = info.name;
    return info;
}

/* `output` is the operator's first, and `remarks` continue the detail. */
static elk_plan_entry describe_step(writer *out, const elk_operator *op, bool is_external,
                                    const elk_tensor *output, const char *remarks)
{
    char detail[DETAIL_BYTES] = "";
    if (output && !output->unsupported)
        snprintf(detail, sizeof detail, "%s %s%s", elk_dtype_name(output->dtype),
                 elk_shape_text(&output->shape).text, remarks);
    out->description->summary.compiled |= elk_operator_is_custom(op, ELK_EDGETPU_OPERATOR);
    return (elk_plan_entry){
        .kind = is_external ? ELK_PLAN_ACCELERATOR_STEP : ELK_PLAN_HOST_STEP,
        .name = copy_text(out, op->name),
        .detail = copy_text(out, detail),
    };
}

static elk_plan_entry describe_node(writer *out, const elk_graph *graph, const elk_node *node)
{
    static const char *const chained[] = {"", ", with the layer before",
                                          ", with the two layers before"};
    char remarks[DETAIL_BYTES];
    snprintf(remarks, sizeof remarks, "%s%s%s%s%s%s", chained[node->chained_layers],
             elk_pads_image(node->step.padding) ? ", with its padding" : "",
             node->kind == ELK_NODE_TABLE ? ", as a table" : "",
             node->output_table ? ", through a table" : "",
             node->works_in_place ? ", in place" : "",
             node->writes_into_join ? ", into a concatenation" : "");
    const elk_operator *op = node->op;
    elk_plan_entry entry = describe_step(out, op, node->kind == ELK_NODE_EXTERNAL,
                                         &graph->values[op->outputs[0]].tensor, remarks);
    entry.multiply_adds = node->step.multiply_adds;
    for (size_t i = 0; i < op->output_count; i++)
        entry.bytes += graph->values[op->outputs[i]].tensor.bytes;
    return entry;
}

elk_status elk_graph_describe(const elk_graph *graph, elk_description **out_description)
{
    writer out;
    ELK_TRY(begin(&out, graph->input_count, graph->output_count, graph->node_count));
    elk_description *description = out.description;
    for (size_t i = 0; i < graph->input_count; i++)
        description->inputs[i] =
            describe_tensor(&out, &graph->values[graph->inputs[i]].tensor, graph->inputs[i]);
    for (size_t i = 0; i < graph->output_count; i++)
        description->outputs[i] =
            describe_tensor(&out, &graph->values[graph->outputs[i]].tensor, graph->outputs[i]);
    for (size_t i = 0; i < graph->node_count; i++)
        description->plan[i] = describe_node(&out, graph, &graph->nodes[i]);
    description->summary.stateful = graph->state_bytes > 0;
    return finish(&out, graph->model, out_description);
}

elk_status elk_graph_describe_unsupported(const elk_model *model, const elk_graph_options *options,
                                          elk_description **out_description)
{
    writer out;
    ELK_TRY(begin(&out, model->input_count, model->output_count, model->operator_count));
    elk_description *description = out.description;
    for (size_t i = 0; i < model->input_count; i++)
        description->inputs[i] =
            describe_tensor(&out, &model->tensors[model->inputs[i]], model->inputs[i]);
    for (size_t i = 0; i < model->output_count; i++)
        description->outputs[i] =
            describe_tensor(&out, &model->tensors[model->outputs[i]], model->outputs[i]);
    for (size_t i = 0; i < model->tensor_count; i++)
        description->summary.stateful |= model->tensors[i].is_variable;

    elk_name_list missing = {0};
    for (size_t i = 0; i < model->operator_count; i++) {
        const elk_operator *op = &model->operators[i];
        const bool is_external = elk_operator_is_custom(op, options->external_operator);
        if (!is_external && !elk_registry_find(op)) elk_name_list_add(&missing, op->name);
        description->plan[i] = describe_step(
            &out, op, is_external, op->output_count ? &model->tensors[op->outputs[0]] : NULL, "");
        for (size_t k = 0; k < op->output_count; k++)
            description->plan[i].bytes += model->tensors[op->outputs[k]].bytes;
    }
    description->summary.unsupported = copy_text(&out, missing.text);
    return finish(&out, model, out_description);
}
