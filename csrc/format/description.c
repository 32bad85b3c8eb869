/* Creating and reading descriptions. */
#include "format/description.h"

elk_description *elk_description_create(void)
{
    elk_description *description = calloc(1, sizeof *description);
    if (!description) return NULL;
    description->summary = (elk_summary){
        .identifier = "", .compiler_version = "", .unsupported = "", .native_batch = 1};
    return description;
}

void elk_description_free(elk_description *description)
{
    if (!description) return;
    elk_region_free(&description->memory);
    free(description);
}

static bool all_lead_with_one(const elk_tensor_info *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (tensors[i].rank == 0 || tensors[i].shape[0] != 1) return false;
    return true;
}

bool elk_description_is_batchable(const elk_description *description)
{
    return all_lead_with_one(description->inputs, description->summary.input_count) &&
           all_lead_with_one(description->outputs, description->summary.output_count);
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

const elk_plan_entry *elk_description_plan_entry(const elk_description *description, size_t index)
{
    return index < description->summary.plan_length ? &description->plan[index] : NULL;
}
