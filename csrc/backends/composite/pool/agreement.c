/* Compares two descriptions, tensor by tensor and entry point by entry point. */
#include "backends/composite/pool/agreement.h"

#include <string.h>

#include "backends/composite/shapes.h"

static bool same_tensors(const elk_tensor_info *a, const elk_tensor_info *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(a[i].name, b[i].name) != 0 || !elk_tensors_match(&a[i], &b[i])) return false;
    return true;
}

static bool same_defaults(const elk_description *other, const elk_description *model)
{
    const elk_summary *theirs = &other->summary, *ours = &model->summary;
    return theirs->stateful == ours->stateful && theirs->needs_shapes == ours->needs_shapes &&
           theirs->input_count == ours->input_count && theirs->output_count == ours->output_count &&
           same_tensors(other->inputs, model->inputs, ours->input_count) &&
           same_tensors(other->outputs, model->outputs, ours->output_count);
}

static bool takes_every_shape(const elk_description *other, const elk_description *model)
{
    if (!same_defaults(other, model) ||
        other->summary.has_dynamic_outputs != model->summary.has_dynamic_outputs)
        return false;
    for (size_t i = 0; i < model->summary.input_count; i++)
        for (int32_t axis = 0; axis < model->inputs[i].rank; axis++)
            if (elk_axis_is_open(&model->inputs[i], axis) &&
                !elk_axis_is_open(&other->inputs[i], axis))
                return false;
    return true;
}

elk_agreement elk_compare_models(const elk_description *other, const elk_description *model)
{
    if (!same_defaults(other, model)) return ELK_AGREES_ON_NOTHING;
    if (!takes_every_shape(other, model)) return ELK_AGREES_ON_DEFAULTS;
    for (size_t i = 0; i < model->summary.entry_point_count; i++) {
        const elk_description *entry = &model->entry_points[i];
        const elk_description *theirs =
            elk_description_find_entry_point(other, entry->summary.entry_point);
        if (!theirs || !takes_every_shape(theirs, entry)) return ELK_AGREES_ON_DEFAULTS;
    }
    return ELK_AGREES_ON_EVERY_CALL;
}

bool elk_has_only_defaults(const elk_description *description)
{
    return !description->summary.entry_point_count && !description->summary.has_dynamic_outputs &&
           !elk_has_open_input(description);
}
