/* Creating and reading descriptions. */
#include "format/description.h"

#include <string.h>

void elk_description_init(elk_description *description)
{
    *description = (elk_description){.summary = {.identifier = "",
                                                 .compiler_version = "",
                                                 .unsupported = "",
                                                 .refusal = "",
                                                 .entry_point = "",
                                                 .native_batch = 1},
                                     .entry_index = ELK_MAIN_ENTRY};
}

elk_description *elk_description_create(void)
{
    elk_description *description = malloc(sizeof *description);
    if (description) elk_description_init(description);
    return description;
}

void elk_description_free(elk_description *description)
{
    if (!description || atomic_fetch_sub(&description->other_owners, 1) > 0) return;
    elk_region_free(&description->memory);
    free(description);
}

/* Sets `*failed` if there is no memory. */
static void *duplicate(elk_region *memory, const void *items, size_t count, size_t size,
                       bool *failed)
{
    void *copy = elk_region_allocate(memory, count, size);
    if (!copy) *failed = true;
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

static void own_text(elk_region *memory, const char **text, bool *failed)
{
    if (*text) *text = duplicate(memory, *text, strlen(*text) + 1, 1, failed);
}

static void own_tensors(elk_region *memory, elk_tensor_info **tensors, size_t count, bool *failed)
{
    *tensors = duplicate(memory, *tensors, count, sizeof **tensors, failed);
    for (size_t i = 0; !*failed && i < count; i++) {
        own_text(memory, &(*tensors)[i].name, failed);
        own_text(memory, &(*tensors)[i].role, failed);
        own_text(memory, &(*tensors)[i].tensor_name, failed);
        own_text(memory, &(*tensors)[i].last_operator, failed);
    }
}

static void own_contents(elk_region *memory, elk_description *copy, bool *failed)
{
    elk_summary *summary = &copy->summary;
    own_text(memory, &summary->identifier, failed);
    own_text(memory, &summary->compiler_version, failed);
    own_text(memory, &summary->unsupported, failed);
    own_text(memory, &summary->refusal, failed);
    own_text(memory, &summary->entry_point, failed);
    summary->attachment =
        duplicate(memory, summary->attachment, summary->attachment_size, 1, failed);
    summary->metadata = duplicate(memory, summary->metadata, summary->metadata_size, 1, failed);
    own_tensors(memory, &copy->inputs, summary->input_count, failed);
    own_tensors(memory, &copy->outputs, summary->output_count, failed);
    copy->plan = duplicate(memory, copy->plan, summary->plan_length, sizeof *copy->plan, failed);
    for (size_t i = 0; !*failed && i < summary->plan_length; i++) {
        own_text(memory, &copy->plan[i].name, failed);
        own_text(memory, &copy->plan[i].detail, failed);
    }
}

elk_description *elk_description_copy(const elk_description *original)
{
    elk_description *copy = malloc(sizeof *copy);
    if (!copy) return NULL;
    *copy = (elk_description){.summary = original->summary,
                              .inputs = original->inputs,
                              .outputs = original->outputs,
                              .plan = original->plan,
                              .entry_points = original->entry_points,
                              .entry_index = original->entry_index};
    bool failed = false;
    own_contents(&copy->memory, copy, &failed);
    const size_t entry_count = copy->summary.entry_point_count;
    copy->entry_points =
        duplicate(&copy->memory, copy->entry_points, entry_count, sizeof *copy, &failed);
    for (size_t i = 0; !failed && i < entry_count; i++)
        own_contents(&copy->memory, &copy->entry_points[i], &failed);
    if (!failed) return copy;
    elk_description_free(copy);
    return NULL;
}

bool elk_tensors_match(const elk_tensor_info *a, const elk_tensor_info *b)
{
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0 &&
           a->scale == b->scale && a->zero_point == b->zero_point;
}

bool elk_has_described_shape(const elk_tensor_info *tensor, const elk_shape *shape)
{
    const elk_shape described = elk_described_shape(tensor);
    return elk_shape_equal(&described, shape);
}

bool elk_fits_signature(const elk_tensor_info *tensor, const elk_shape *shape)
{
    if (shape->rank != tensor->rank) return false;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (!elk_axis_is_open(tensor, axis) && shape->dims[axis] != tensor->shape[axis])
            return false;
    return true;
}

elk_status elk_check_described_output(const elk_tensor_info *output, const elk_shape *shape)
{
    if (elk_has_described_shape(output, shape)) return ELK_OK;
    const elk_shape described = elk_described_shape(output);
    return elk_fail(ELK_INVALID_ARGUMENT,
                    "output '%s' came out with the shape %s, and its buffer has %s: submit a call "
                    "of one item, with no buffers",
                    output->name, elk_shape_text(shape).text, elk_shape_text(&described).text);
}

static bool all_lead_with_one(const elk_tensor_info *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (tensors[i].rank == 0 || tensors[i].shape[0] != 1) return false;
    return true;
}

bool elk_description_is_batchable(const elk_description *description)
{
    return !description->summary.needs_shapes &&
           all_lead_with_one(description->inputs, description->summary.input_count) &&
           all_lead_with_one(description->outputs, description->summary.output_count);
}

bool elk_description_prefers_open_shapes(const elk_description *description)
{
    bool takes_vectors = true;
    for (size_t i = 0; i < description->summary.input_count; i++)
        takes_vectors &=
            description->inputs[i].rank == 1 && description->inputs[i].shape_signature[0] < 0;
    return takes_vectors || description->summary.has_dynamic_outputs;
}

const elk_summary *elk_description_summary(const elk_description *description)
{
    return &description->summary;
}

const elk_tensor_info *elk_description_input(const elk_description *description, size_t index)
{
    return index < description->summary.input_count ? &description->inputs[index] : NULL;
}

const elk_tensor_info *elk_description_output(const elk_description *description, size_t index)
{
    return index < description->summary.output_count ? &description->outputs[index] : NULL;
}

const elk_description *elk_description_entry_point(const elk_description *description, size_t index)
{
    return index < description->summary.entry_point_count ? &description->entry_points[index]
                                                          : NULL;
}

const elk_description *elk_description_find_entry_point(const elk_description *description,
                                                        const char *name)
{
    for (size_t i = 0; name && i < description->summary.entry_point_count; i++)
        if (!strcmp(description->entry_points[i].summary.entry_point, name))
            return &description->entry_points[i];
    return NULL;
}

const elk_plan_entry *elk_description_plan_entry(const elk_description *description, size_t index)
{
    return index < description->summary.plan_length ? &description->plan[index] : NULL;
}
