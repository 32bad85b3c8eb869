/* Descriptions of a module's entries. */
#include <stdio.h>

#include "format/tflite/attachments.h"
#include "format/tflite/origins.h"
#include "graph/fixed_shapes.h"
#include "graph/module.h"
#include "graph/module_parts.h"

enum { DETAIL_BYTES = 256, MAX_TEXT_BYTES = 64 << 20 };

/* Lets a description be filled in without a check after each allocation. */
typedef struct writer {
    const elk_module *module;
    elk_region *memory;
    size_t text_budget; /* a file may list one long name many times */
    bool failed;
} writer;

/* What is described of one entry. */
typedef struct source {
    const elk_entry *entry;
    const elk_subgraph *graph;
    const elk_inferred_shapes *shapes; /* NULL if it cannot run: then all is as the file says */
    bool has_fixed_inputs;             /* whatever their signatures say */
} source;

static const char *copy_text(writer *out, const char *text)
{
    const size_t length = strlen(text);
    if (length > out->text_budget) return "...";
    out->text_budget -= length;
    const char *copy = elk_region_string(out->memory, text, length);
    out->failed |= !copy;
    return copy;
}

static elk_tensor tensor_of(const source *from, int32_t index)
{
    if (!from->shapes) return from->graph->tensors[index];
    elk_tensor tensor = from->shapes->function->tensors[index];
    const elk_shape *shape = elk_inferred_shape(from->shapes, index);
    if (shape->rank != tensor.shape.rank) tensor.open_axes = 0;
    elk_tensor_set_shape(&tensor, shape);
    return tensor;
}

static elk_tensor_info describe_tensor(writer *out, const elk_tensor *tensor, int32_t index,
                                       bool may_vary)
{
    elk_tensor_info info = {
        .tensor_name = copy_text(out, tensor->name),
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
    for (int axis = 0; axis < info.rank; axis++) {
        info.shape[axis] = info.device_shape[axis] = tensor->shape.dims[axis];
        info.shape_signature[axis] =
            may_vary && tensor->open_axes >> axis & 1 ? -1 : info.shape[axis];
    }
    return info;
}

static elk_tensor_info *describe_tensors(writer *out, const source *from,
                                         const elk_tensor_names *list, bool may_vary)
{
    elk_tensor_info *infos = elk_region_allocate(out->memory, list->count, sizeof *infos);
    out->failed |= !infos;
    for (size_t i = 0; infos && i < list->count; i++) {
        const elk_tensor tensor = tensor_of(from, list->tensors[i]);
        infos[i] = describe_tensor(out, &tensor, list->tensors[i], may_vary);
        infos[i].name = list->names ? copy_text(out, list->names[i]) : infos[i].tensor_name;
    }
    return infos;
}

/* `output` is the operator's first, and `remarks` continue the detail. */
static elk_plan_entry *add_step(writer *out, elk_description *description, const elk_operator *op,
                                const elk_tensor *output, const char *remarks)
{
    char detail[DETAIL_BYTES] = "";
    if (output && !output->unsupported)
        snprintf(detail, sizeof detail, "%s %s%s",
                 output->is_resource ? "resource" : elk_dtype_name(output->dtype),
                 elk_shape_text(&output->shape).text, remarks);
    const bool is_external = elk_operator_is_custom(op, out->module->external_operator);
    description->summary.compiled |= elk_operator_is_custom(op, ELK_EDGETPU_OPERATOR);
    elk_plan_entry *step = &description->plan[description->summary.plan_length++];
    *step = (elk_plan_entry){
        .kind = is_external ? ELK_PLAN_ACCELERATOR_STEP : ELK_PLAN_HOST_STEP,
        .name = copy_text(out, op->name),
        .detail = copy_text(out, detail),
    };
    return step;
}

static void add_planned_step(writer *out, elk_description *description, const elk_plan *plan,
                             const elk_node *node)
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
    elk_plan_entry *step =
        add_step(out, description, op, &plan->values[op->outputs[0]].tensor, remarks);
    step->multiply_adds = node->step.multiply_adds;
    for (size_t i = 0; i < op->output_count; i++)
        step->bytes += plan->values[op->outputs[i]].tensor.bytes;
}

/* With the shapes that the file states. */
static void add_unplanned_step(writer *out, elk_description *description, const elk_subgraph *graph,
                               const elk_operator *op)
{
    elk_plan_entry *step = add_step(out, description, op,
                                    op->output_count ? &graph->tensors[op->outputs[0]] : NULL, "");
    for (size_t i = 0; i < op->output_count; i++)
        step->bytes += graph->tensors[op->outputs[i]].bytes;
}

static void describe_steps(writer *out, const source *from, elk_description *description)
{
    const elk_subgraph *graph = from->graph;
    description->plan =
        elk_region_allocate(out->memory, graph->operator_count, sizeof(elk_plan_entry));
    out->failed |= !description->plan;
    if (out->failed) return;
    for (size_t i = 0; !from->shapes && i < graph->operator_count; i++)
        add_unplanned_step(out, description, graph, &graph->operators[i]);
    for (size_t i = 0; from->shapes && i < from->shapes->function->stage_count; i++) {
        const elk_stage *stage = &from->shapes->function->stages[i];
        const elk_plan *plan = from->shapes->plans[i];
        if (stage->dynamic) add_unplanned_step(out, description, graph, stage->dynamic->in_file);
        for (size_t k = 0; plan && k < plan->node_count; k++)
            add_planned_step(out, description, plan, &plan->nodes[k]);
        for (size_t k = 0; stage->segment && !plan && k < stage->segment->operation_count; k++)
            add_unplanned_step(out, description, graph, stage->segment->operations[k].in_file);
    }
}

static bool has_state(const elk_module *module)
{
    bool is_stateful = module->keeps_state;
    const elk_subgraph *graph = &module->context.model->subgraphs[0];
    for (size_t i = 0; module->entries[0].refusal.status != ELK_OK && i < graph->tensor_count; i++)
        is_stateful |= graph->tensors[i].is_variable || graph->tensors[i].is_resource;
    return is_stateful;
}

static void describe_refusal(writer *out, const elk_entry *entry, elk_summary *summary)
{
    const elk_refusal *refusal = entry->refusal.status != ELK_OK
                                     ? &entry->refusal
                                     : &out->module->graphs[entry->subgraph].placeholder_refusal;
    if (refusal->status == ELK_OK) return;
    summary->refusal = copy_text(out, refusal->message);
    if (refusal->status != ELK_UNSUPPORTED) return;
    char name[DETAIL_BYTES] = "model";
    const size_t length = elk_failed_operator_length(refusal->message);
    if (length) snprintf(name, sizeof name, "%.*s", (int)length, refusal->message);
    summary->unsupported =
        copy_text(out, entry->missing_operators ? entry->missing_operators : name);
}

/* All but the steps. */
static void describe_boundary(writer *out, const source *from, elk_description *description)
{
    const elk_entry *entry = from->entry;
    elk_summary *summary = &description->summary;
    description->entry_index = (int32_t)(entry - out->module->entries) + ELK_MAIN_ENTRY;
    summary->entry_point = copy_text(out, entry->name);
    summary->subgraph = entry->subgraph;
    summary->stateful = has_state(out->module);
    describe_refusal(out, entry, summary);
    summary->has_dynamic_outputs = from->shapes && from->shapes->has_dynamic_outputs;
    summary->needs_shapes = from->shapes && from->shapes->needs_shapes;

    bool may_vary = !from->shapes || summary->has_dynamic_outputs;
    for (size_t i = 0; !from->has_fixed_inputs && i < entry->inputs.count; i++)
        may_vary |= tensor_of(from, entry->inputs.tensors[i]).open_axes != 0;
    summary->input_count = entry->inputs.count;
    summary->output_count = entry->outputs.count;
    description->inputs = describe_tensors(out, from, &entry->inputs, !from->has_fixed_inputs);
    description->outputs = describe_tensors(out, from, &entry->outputs, may_vary);
    if (!out->failed)
        out->failed = elk_description_trace_origins(description, from->graph) != ELK_OK;
}

static source default_source(const elk_module *module, const elk_entry *entry)
{
    return (source){
        .entry = entry,
        .graph = &module->context.model->subgraphs[entry->subgraph],
        .shapes =
            entry->refusal.status == ELK_OK ? &module->graphs[entry->subgraph].described : NULL,
    };
}

/* Entries with the same subgraph and outcome share one list of steps. */
static void describe_entry_point(writer *out, elk_description *whole, size_t index)
{
    const elk_entry *entries = out->module->entries;
    const source from = default_source(out->module, &entries[index + 1]);
    elk_description *description = &whole->entry_points[index];
    elk_description_init(description);
    describe_boundary(out, &from, description);
    for (size_t i = 0; i <= index; i++) {
        const source earlier = default_source(out->module, &entries[i]);
        if (earlier.graph != from.graph || earlier.shapes != from.shapes) continue;
        const elk_description *twin = i ? &whole->entry_points[i - 1] : whole;
        description->plan = twin->plan;
        description->summary.plan_length = twin->summary.plan_length;
        description->summary.compiled = twin->summary.compiled;
        return;
    }
    describe_steps(out, &from, description);
}

static elk_status describe(const elk_module *module, const source *from, size_t entry_point_count,
                           elk_description **out_description)
{
    elk_description *description = elk_description_create();
    if (!description) return elk_out_of_memory();
    writer out = {.module = module, .memory = &description->memory, .text_budget = MAX_TEXT_BYTES};
    describe_boundary(&out, from, description);
    describe_steps(&out, from, description);
    description->entry_points =
        elk_region_allocate(out.memory, entry_point_count, sizeof(elk_description));
    out.failed |= !description->entry_points;
    description->summary.entry_point_count = entry_point_count;
    for (size_t i = 0; !out.failed && i < entry_point_count; i++)
        describe_entry_point(&out, description, i);
    if (!out.failed && from->entry == module->entries)
        out.failed = elk_description_attach(description, module->context.model) != ELK_OK;
    if (out.failed) {
        elk_description_free(description);
        return elk_out_of_memory();
    }
    *out_description = description;
    return ELK_OK;
}

elk_status elk_module_describe(elk_module *module, elk_description **out_description)
{
    const source from = default_source(module, module->entries);
    return describe(module, &from, module->entry_count - 1, out_description);
}

static elk_status infer_for(elk_module *module, const elk_entry *entry,
                            const elk_shape *input_shapes, elk_inferred_shapes *shapes)
{
    const elk_function *function = &module->graphs[entry->subgraph].function;
    ELK_TRY(elk_inferred_shapes_init(shapes, function));
    for (size_t i = 0; i < entry->inputs.count; i++) {
        elk_tensor input = function->tensors[entry->inputs.tensors[i]];
        ELK_TRY(elk_set_input_shape(&input, &input_shapes[i]));
        shapes->slots[function->places[entry->inputs.tensors[i]].slot] =
            elk_array_borrow(input.dtype, &input.shape, NULL);
    }
    elk_budget budget = ELK_FULL_BUDGET;
    return elk_blame_inputs(elk_infer_shapes(shapes, &module->plans, false, &budget));
}

elk_status elk_module_describe_entry(elk_module *module, int32_t entry,
                                     const elk_shape *input_shapes,
                                     elk_description **out_description)
{
    source from = default_source(module, elk_module_entry(module, entry));
    ELK_TRY(elk_expect_no_refusal(&from.entry->refusal));
    elk_inferred_shapes shapes = {0};
    from.shapes = &shapes;
    from.has_fixed_inputs = true;
    elk_status status = infer_for(module, from.entry, input_shapes, &shapes);
    if (status == ELK_OK) status = describe(module, &from, 0, out_description);
    elk_inferred_shapes_free(&shapes);
    return status;
}
