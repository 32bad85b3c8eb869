/* Fills in the layouts, parameter sizes and transfers of a compiled model's description. */
#include "format/dwn1/describe.h"

#include <stdio.h>

/* Far above any real model's transfers; the plan of an absurd one leaves the rest out. */
enum { MAX_LISTED = 4096 };

typedef struct plan_writer {
    elk_description *description;
    elk_plan_entry *entries;
    size_t length;
} plan_writer;

uint64_t elk_tpu_link_bytes(const elk_executable *executable)
{
    uint64_t total = 0;
    for (size_t i = 0; i < executable->hint_count; i++) total += executable->hints[i].bytes;
    return total;
}

static const char *keep(elk_description *description, const char *text)
{
    return elk_region_string(&description->memory, text, strlen(text));
}

static elk_status add_entry(plan_writer *plan, elk_plan_kind kind, const char *name,
                            const char *detail, uint64_t bytes)
{
    elk_plan_entry *entry = &plan->entries[plan->length++];
    *entry = (elk_plan_entry){
        .kind = kind, .name = name, .detail = keep(plan->description, detail), .bytes = bytes};
    return entry->detail ? ELK_OK : elk_out_of_memory();
}

static elk_status add_transfer(plan_writer *plan, const char *role, const elk_dma *dma)
{
    const elk_dma_buffer buffer = dma->buffer;
    const char *direction = dma->action == ELK_DMA_SEND ? "to the chip" : "to the host";
    char detail[256];
    if (dma->bytes == 0) {
        snprintf(detail, sizeof detail, "%s", role);
    } else if (buffer.kind == ELK_DMA_INSTRUCTIONS) {
        snprintf(detail, sizeof detail, "%s: %s, chunk %u", role, direction, buffer.index);
    } else if (buffer.kind == ELK_DMA_INPUT || buffer.kind == ELK_DMA_OUTPUT) {
        snprintf(detail, sizeof detail, "%s: %s, layer %u, item %u, offset %u", role, direction,
                 buffer.index, buffer.slot, dma->offset);
    } else {
        snprintf(detail, sizeof detail, "%s: %s, offset %u", role, direction, dma->offset);
    }
    return add_entry(plan, ELK_PLAN_TRANSFER, elk_dma_name(dma), detail, dma->bytes);
}

static size_t entry_count(const elk_executable *executable)
{
    if (!executable) return 0;
    return elk_min_size(executable->chunk_count, MAX_LISTED) +
           elk_min_size(executable->hint_count, MAX_LISTED) + !executable->hints_complete;
}

static elk_status add_executable(plan_writer *plan, const elk_executable *executable,
                                 const char *role)
{
    if (!executable) return ELK_OK;
    char detail[128];
    for (size_t i = 0; i < elk_min_size(executable->chunk_count, MAX_LISTED); i++) {
        const elk_chunk *chunk = &executable->chunks[i];
        snprintf(detail, sizeof detail, "%s: chunk %zu, %zu address fields", role, i,
                 chunk->field_count);
        ELK_TRY(
            add_entry(plan, ELK_PLAN_INSTRUCTION_CHUNK, "instructions", detail, chunk->code.size));
    }
    for (size_t i = 0; i < elk_min_size(executable->hint_count, MAX_LISTED); i++)
        ELK_TRY(add_transfer(plan, role, &executable->hints[i]));
    if (executable->hints_complete) return ELK_OK;
    snprintf(detail, sizeof detail, "%s: the chip asks for the rest as it runs", role);
    return add_entry(plan, ELK_PLAN_TRANSFER, "unhinted", detail, 0);
}

static elk_status extend_plan(const elk_tpu_model *model, elk_description *description)
{
    const size_t graph_steps = description->summary.plan_length;
    size_t room = graph_steps;
    for (size_t i = 0; i < model->step_count; i++)
        room += entry_count(model->steps[i].package.caching) +
                entry_count(model->steps[i].package.main);
    plan_writer plan = {.description = description,
                        .entries =
                            elk_region_allocate(&description->memory, room, sizeof *plan.entries)};
    if (!plan.entries) return elk_out_of_memory();

    for (size_t i = 0, next = 0; i < graph_steps; i++) {
        elk_plan_entry *entry = &plan.entries[plan.length++];
        *entry = description->plan[i];
        if (next == model->step_count || entry->kind != ELK_PLAN_ACCELERATOR_STEP) continue;
        const elk_dwn1 *package = &model->steps[next++].package;
        ELK_TRY(add_executable(&plan, package->caching, "parameter upload"));
        ELK_TRY(add_executable(&plan, package->main, "inference"));
    }
    description->plan = plan.entries;
    description->summary.plan_length = plan.length;
    return ELK_OK;
}

static void describe_port(const elk_tpu_port *port, size_t rows, elk_tensor_info *tensors,
                          size_t count)
{
    const elk_dwn1_layer *layer = port->layer;
    for (elk_tensor_info *info = tensors; port->exposed >= 0 && info < tensors + count; info++) {
        if (info->tensor_index != port->tensor_index) continue;
        const elk_shape shape = layer->layout == ELK_LAYOUT_SLICED
                                    ? layer->shape
                                    : (elk_shape){3, {layer->y, layer->x, layer->z}};
        info->device_rank = shape.rank;
        memcpy(info->device_shape, shape.dims, sizeof info->device_shape);
        info->padded_bytes = rows * layer->raw_bytes;
        info->device_layout = layer->layout;
    }
}

/* Strings and the plan are left to the caller. */
static void describe_steps(const elk_tpu_model *model, elk_description *description)
{
    elk_summary *summary = &description->summary;
    summary->native_batch = (int32_t)model->native_batch;
    for (const elk_tpu_step *step = model->steps; step < model->steps + model->step_count; step++) {
        if (step->package.caching)
            summary->cached_parameter_bytes += step->package.caching->parameters.size;
        summary->streamed_parameter_bytes += step->package.main->parameters.size;
        for (size_t i = 0; i < step->op->input_count; i++)
            describe_port(&step->inputs[i], step->rows, description->inputs, summary->input_count);
        for (size_t i = 0; i < step->op->output_count; i++)
            describe_port(&step->outputs[i], step->rows, description->outputs,
                          summary->output_count);
    }
}

elk_status elk_tpu_model_describe(const elk_tpu_model *model, elk_description *description)
{
    elk_summary *summary = &description->summary;
    if (model->step_count == 0 || summary->subgraph != 0) return ELK_OK;
    summary->identifier = keep(description, model->steps[0].package.identifier);
    summary->compiler_version = keep(description, model->steps[0].package.compiler_version);
    if (!summary->identifier || !summary->compiler_version) return elk_out_of_memory();
    describe_steps(model, description);
    ELK_TRY(extend_plan(model, description));

    for (size_t i = 0; i < summary->entry_point_count; i++) {
        elk_description *entry = &description->entry_points[i];
        if (entry->summary.subgraph != 0) continue;
        describe_steps(model, entry);
        entry->summary.identifier = summary->identifier;
        entry->summary.compiler_version = summary->compiler_version;
        entry->summary.plan_length = summary->plan_length;
        entry->plan = description->plan;
    }
    return ELK_OK;
}
