/* The inside of elk_description, for those who fill one in. */
#ifndef ELK_FORMAT_DESCRIPTION_H
#define ELK_FORMAT_DESCRIPTION_H

#include "base/memory.h"
#include "base/refcount.h"
#include "elkhorn/description.h"
#include "format/tensor.h"

enum { ELK_MAIN_ENTRY = -1 };

struct elk_description {
    elk_summary summary;
    elk_tensor_info *inputs;
    elk_tensor_info *outputs;
    elk_plan_entry *plan;

    /* `summary.entry_point_count` of them, which live in this one's `memory` and have none. */
    elk_description *entry_points;
    int32_t entry_index; /* this one's place in that list, or ELK_MAIN_ENTRY */

    elk_refcount other_owners; /* see elk_description_share() */
    elk_region memory; /* owns the arrays and every string, which outlive the loaded model */
};

/* No tensors, empty strings and a native batch of 1. */
void elk_description_init(elk_description *description);

/* The same, allocated. NULL if there is no memory. */
elk_description *elk_description_create(void);

/* With its own copy of everything that `original` points to. NULL if there is no memory. */
elk_description *elk_description_copy(const elk_description *original);

/* Adds an owner to an allocated description that will not change again, and returns it. Each owner
 * calls elk_description_free(). */
static inline elk_description *elk_description_share(elk_description *description)
{
    elk_refcount_retain(&description->other_owners);
    return description;
}

/* Whether the two have the same element type, shape and quantization. */
bool elk_tensors_match(const elk_tensor_info *a, const elk_tensor_info *b);

static inline bool elk_axis_is_open(const elk_tensor_info *tensor, int32_t axis)
{
    return tensor->shape_signature[axis] < 0;
}

static inline elk_shape elk_described_shape(const elk_tensor_info *tensor)
{
    elk_shape shape = {.rank = tensor->rank};
    for (int32_t axis = 0; axis < tensor->rank; axis++) shape.dims[axis] = tensor->shape[axis];
    return shape;
}

bool elk_has_described_shape(const elk_tensor_info *tensor, const elk_shape *shape);
bool elk_fits_signature(const elk_tensor_info *tensor, const elk_shape *shape);

/* ELK_INVALID_ARGUMENT unless a result fits a buffer that has the output's described shape. */
elk_status elk_check_described_output(const elk_tensor_info *output, const elk_shape *shape);

#endif
