/* Finds a member's entry points, and asks it to describe them. */
#include "backends/composite/shapes.h"

#include <string.h>

bool elk_has_open_input(const elk_description *entry)
{
    for (size_t i = 0; i < entry->summary.input_count; i++)
        for (int32_t axis = 0; axis < entry->inputs[i].rank; axis++)
            if (elk_axis_is_open(&entry->inputs[i], axis)) return true;
    return false;
}

bool elk_are_described_shapes(const elk_description *entry, const elk_shape *input_shapes)
{
    for (size_t i = 0; i < entry->summary.input_count; i++)
        if (!elk_has_described_shape(&entry->inputs[i], &input_shapes[i])) return false;
    return true;
}

const elk_description *elk_same_entry(const elk_package *package, const elk_description *entry)
{
    const elk_description *model = elk_package_description(package);
    if (entry->entry_index == ELK_MAIN_ENTRY) return model;
    return elk_description_find_entry_point(model, entry->summary.entry_point);
}

elk_status elk_describe_shapes(elk_package *package, const elk_description *entry,
                               const elk_shape *input_shapes, elk_description **out_description)
{
    const size_t count = entry->summary.input_count;
    elk_tensor_view *views = calloc(count + 1, sizeof *views);
    if (!views) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        views[i] = (elk_tensor_view){.dtype = entry->inputs[i].dtype, .rank = input_shapes[i].rank};
        memcpy(views[i].shape, input_shapes[i].dims, sizeof views[i].shape);
    }
    const elk_call call = {.size = sizeof call,
                           .entry_point = entry->summary.entry_point,
                           .inputs = views,
                           .input_count = count};
    const elk_status status = elk_package_describe_call(package, &call, out_description);
    free(views);
    return status;
}
