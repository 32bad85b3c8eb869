/* Finds the inputs that a load names, and asks the server what their shapes make of the outputs. */
#include "client/resizing.h"

#include <string.h>

#include "client/host.h"

/* The main graph, and then each entry point. */
static const elk_description *entry_at(const elk_description *model, size_t position)
{
    return position ? &model->entry_points[position - 1] : model;
}

static const elk_tensor_info *find_input(const elk_description *entry, const elk_input_shape *given)
{
    for (size_t i = 0; i < entry->summary.input_count; i++)
        if (given->name ? !strcmp(entry->inputs[i].name, given->name)
                        : entry->entry_index == ELK_MAIN_ENTRY && i == given->index)
            return &entry->inputs[i];
    return NULL;
}

static elk_status refuse_name(const elk_description *model, const elk_input_shape *given)
{
    if (!given->name)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "a shape is given for input %zu, but the model has %zu inputs",
                        given->index, model->summary.input_count);
    const char *separator = "";
    elk_set_error("a shape is given for '%.100s', but the model's inputs are: ", given->name);
    for (size_t i = 0; i <= model->summary.entry_point_count; i++) {
        const elk_description *entry = entry_at(model, i);
        for (size_t k = 0; k < entry->summary.input_count; k++, separator = ", ")
            elk_set_error("%s%s%s", elk_last_error(), separator, entry->inputs[k].name);
    }
    return ELK_INVALID_ARGUMENT;
}

elk_status elk_check_input_names(const elk_description *model, const elk_load_options *options)
{
    for (size_t i = 0; i < options->shape_count; i++) {
        bool found = false;
        for (size_t k = 0; !found && k <= model->summary.entry_point_count; k++)
            found = find_input(entry_at(model, k), &options->shapes[i]) != NULL;
        if (!found) return refuse_name(model, &options->shapes[i]);
    }
    return ELK_OK;
}

/* Entry points that share a subgraph share its inputs, whichever of them gives the name. */
static const elk_tensor_info *find_in_subgraph(const elk_description *model, int32_t subgraph,
                                               const elk_input_shape *given)
{
    const elk_tensor_info *found = NULL;
    for (size_t i = 0; !found && i <= model->summary.entry_point_count; i++)
        if (entry_at(model, i)->summary.subgraph == subgraph)
            found = find_input(entry_at(model, i), given);
    return found;
}

/* What the load makes of one entry's inputs. */
typedef struct choice {
    elk_shape *shapes; /* given, or else described */
    bool *is_given;
} choice;

static elk_status choose_shape(const elk_description *model, const elk_description *entry,
                               const elk_input_shape *given, choice *chosen)
{
    const elk_tensor_info *named = find_in_subgraph(model, entry->summary.subgraph, given);
    elk_shape shape = {.rank = given->rank};
    memcpy(shape.dims, given->shape, (size_t)given->rank * sizeof *shape.dims);
    for (size_t i = 0; named && i < entry->summary.input_count; i++) {
        if (entry->inputs[i].tensor_index != named->tensor_index) continue;
        if (chosen->is_given[i] && !elk_host->shape_equal(&chosen->shapes[i], &shape))
            return elk_fail(ELK_INVALID_ARGUMENT, "input '%s' is given two different shapes",
                            named->tensor_name);
        chosen->shapes[i] = shape;
        chosen->is_given[i] = true;
    }
    return ELK_OK;
}

/* Gives `tensor` the open dimensions of `original`. Returns whether there are any. */
static bool keep_open_axes(elk_tensor_info *tensor, const elk_tensor_info *original)
{
    bool any = false;
    for (int32_t axis = 0; tensor->rank == original->rank && axis < tensor->rank; axis++) {
        if (!elk_axis_is_open(original, axis)) continue;
        tensor->shape_signature[axis] = -1;
        any = true;
    }
    return any;
}

/* Takes the tensors and the plan of `sized`, whose memory becomes the model's. */
static void take_description(elk_description *model, elk_description *entry, elk_description *sized,
                             const choice *chosen)
{
    bool stays_open = false;
    for (size_t i = 0; i < entry->summary.input_count; i++)
        if (!chosen->is_given[i])
            stays_open |= keep_open_axes(&sized->inputs[i], &entry->inputs[i]);
    for (size_t i = 0; stays_open && i < entry->summary.output_count; i++)
        keep_open_axes(&sized->outputs[i], &entry->outputs[i]);
    entry->inputs = sized->inputs;
    entry->outputs = sized->outputs;
    entry->plan = sized->plan;
    entry->summary.plan_length = sized->summary.plan_length;
    entry->summary.has_dynamic_outputs = sized->summary.has_dynamic_outputs;
    entry->summary.needs_shapes = false;
    elk_host->region_move(&sized->memory, &model->memory);
    elk_description_free(sized);
}

/* Fixes the given inputs, and leaves the outputs as they are. */
static elk_status fix_inputs(elk_description *entry, const choice *chosen)
{
    for (size_t i = 0; i < entry->summary.input_count; i++) {
        if (!chosen->is_given[i]) continue;
        elk_tensor_info *input = &entry->inputs[i];
        const elk_shape described = elk_described_shape(input), *shape = &chosen->shapes[i];
        memcpy(input->shape_signature, shape->dims, sizeof shape->dims);
        if (elk_host->shape_equal(shape, &described)) continue;
        elk_tensor tensor = {.dtype = input->dtype};
        if (!elk_host->tensor_set_shape(&tensor, shape))
            return elk_fail(ELK_INVALID_ARGUMENT, "input '%s' is given a shape of over %d bytes",
                            input->name, ELK_MAX_TENSOR_BYTES);
        input->rank = input->device_rank = shape->rank;
        memcpy(input->shape, shape->dims, sizeof shape->dims);
        memcpy(input->device_shape, shape->dims, sizeof shape->dims);
        input->element_count = tensor.count;
        input->bytes = input->padded_bytes = tensor.bytes;
    }
    return ELK_OK;
}

static elk_status apply_choice(const elk_served_file *file, elk_description *model,
                               elk_description *entry, const choice *chosen, bool *out_resized)
{
    bool any_given = false, stays_open = false;
    for (size_t i = 0; i < entry->summary.input_count; i++) {
        const elk_shape described = elk_described_shape(&entry->inputs[i]);
        any_given |= chosen->is_given[i];
        *out_resized |= !elk_host->shape_equal(&chosen->shapes[i], &described);
        for (int32_t axis = 0; !chosen->is_given[i] && axis < described.rank; axis++)
            stays_open |= elk_axis_is_open(&entry->inputs[i], axis);
    }
    if (!any_given || (!*out_resized && !file->accepts_calls)) return ELK_OK;

    elk_description *sized;
    const elk_status status = elk_served_file_describe(file, entry, chosen->shapes, &sized);
    if (status == ELK_OK) take_description(model, entry, sized, chosen);
    if (status != ELK_INVALID_ARGUMENT || !stays_open) return status;
    /* The other inputs have placeholders, so each request must give their shapes. */
    entry->summary.needs_shapes = true;
    return fix_inputs(entry, chosen);
}

elk_status elk_resize_entry(const elk_served_file *file, elk_description *model,
                            const elk_load_options *options, elk_description *entry,
                            bool *out_resized)
{
    *out_resized = false;
    if (!options->shape_count) return ELK_OK;
    const size_t count = entry->summary.input_count;
    choice chosen = {calloc(count + 1, sizeof(elk_shape)), calloc(count + 1, sizeof(bool))};
    elk_status status = chosen.shapes && chosen.is_given ? ELK_OK : elk_out_of_memory();
    for (size_t i = 0; status == ELK_OK && i < count; i++)
        chosen.shapes[i] = elk_described_shape(&entry->inputs[i]);
    for (size_t i = 0; status == ELK_OK && i < options->shape_count; i++)
        status = choose_shape(model, entry, &options->shapes[i], &chosen);
    if (status == ELK_OK) status = apply_choice(file, model, entry, &chosen, out_resized);
    free(chosen.shapes);
    free(chosen.is_given);
    return status;
}
