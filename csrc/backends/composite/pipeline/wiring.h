/* Which tensor of a pipeline's segments goes where. */
#ifndef ELK_BACKENDS_COMPOSITE_PIPELINE_WIRING_H
#define ELK_BACKENDS_COMPOSITE_PIPELINE_WIRING_H

#include "format/description.h"

/* A tensor that the pipeline takes or a segment gives, and its place during a request. */
typedef struct elk_wire {
    const elk_tensor_info *tensor;
    size_t giver; /* the segment, unless it is an input */
    enum { ELK_WIRE_INPUT, ELK_WIRE_OUTPUT, ELK_WIRE_INNER } kind;
    size_t place; /* the index of an input or output; else the offset in one item's scratch */
} elk_wire;

typedef struct elk_stage {
    const elk_description *description;
    elk_wire **inputs;
    elk_wire *outputs;
    int32_t first_step; /* of its plan within the pipeline's */
} elk_stage;

/* Starts as {0}. It points into the segments' descriptions. */
typedef struct elk_wiring {
    size_t stage_count;
    elk_stage *stages;
    size_t scratch_bytes; /* that one item needs for the inner tensors */
    size_t most_tensors;  /* the inputs and outputs of the stage that has the most */
    elk_description whole;
    elk_region memory;
} elk_wiring;

/* ELK_INVALID_ARGUMENT, naming the segment and the tensor, if they do not fit together. Free
 * `memory` whether or not this succeeds. */
elk_status elk_wiring_build(elk_wiring *wiring, const elk_description *const *segments,
                            size_t count);

#endif
