/* A pipeline's segments as one model, with entry points and open shapes. */
#ifndef ELK_BACKENDS_COMPOSITE_PIPELINE_MODEL_H
#define ELK_BACKENDS_COMPOSITE_PIPELINE_MODEL_H

#include "backends/composite/group.h"
#include "backends/composite/pipeline/wiring.h"

/* Starts as {0}. It outlives the packages that it was built from, and fits their instances too. */
typedef struct elk_pipeline_model {
    size_t segment_count;
    elk_description *segments[ELK_MAX_MEMBERS]; /* copies, which the wirings point into */
    elk_description description;
    elk_wiring *wirings;             /* the main graph's, and then each entry point's */
    size_t most_wires, most_tensors; /* of any of those */
    elk_region memory;
} elk_pipeline_model;

/* An entry point of the pipeline is one that every segment has, and whose tensors can be wired.
 * Destroy the model whether or not this succeeds. */
elk_status elk_pipeline_model_build(elk_pipeline_model *model, elk_package *const *segments,
                                    size_t count);
void elk_pipeline_model_destroy(elk_pipeline_model *model);

/* `entry` is a copy of the model's description, or one of that copy's entry points. */
static inline const elk_wiring *elk_pipeline_wiring(const elk_pipeline_model *model,
                                                    const elk_description *entry)
{
    return &model->wirings[entry->entry_index - ELK_MAIN_ENTRY];
}

/* As a backend's `describe`. It asks each of `segments` in turn. */
elk_status elk_pipeline_describe(const elk_wiring *wiring, elk_package *const *segments,
                                 const elk_shape *input_shapes, elk_description **out_description);

#endif
