/* Which tensor of a pipeline's segments goes where, for the main graph or for one entry point. */
#ifndef ELK_BACKENDS_COMPOSITE_PIPELINE_WIRING_H
#define ELK_BACKENDS_COMPOSITE_PIPELINE_WIRING_H

#include "backends/composite/shapes.h"

/* A tensor that the pipeline takes or a segment gives, and its place during a request. */
typedef struct elk_wire {
    const elk_tensor_info *tensor;
    size_t giver; /* the segment, unless it is an input */
    enum { ELK_WIRE_INPUT, ELK_WIRE_OUTPUT, ELK_WIRE_INNER } kind;
    size_t place; /* the index of an input or output; else the offset in one item's scratch */
} elk_wire;

/* One segment's part. */
typedef struct elk_stage {
    const elk_description *description;
    elk_wire **inputs;
    elk_wire *outputs;
    int32_t first_step; /* of its plan within the pipeline's */
} elk_stage;

/* It points into the segments' descriptions. */
typedef struct elk_wiring {
    size_t stage_count, wire_count;
    elk_stage *stages;
    elk_wire *wires;      /* the pipeline's inputs, and then each stage's outputs */
    size_t scratch_bytes; /* that one item of the described shapes needs for the inner tensors */
    size_t most_tensors;  /* the inputs and outputs of the stage that has the most */

    /* Each later stage is given its described shapes, and can run on them. If not, the outputs of
     * `whole` are only what the segments' files claim. */
    bool defaults_agree;
    elk_description whole;
} elk_wiring;

/* Tensors are matched by their names in the files. ELK_INVALID_ARGUMENT, naming the segment and the
 * tensor, if no shapes can make them fit together. What it allocates is in `memory`. */
elk_status elk_wiring_build(elk_wiring *wiring, const elk_description *const *segments,
                            size_t count, elk_region *memory);

/* ELK_INVALID_ARGUMENT unless `shape` fits the signature of the input. */
elk_status elk_check_fit(const elk_tensor_info *input, const elk_shape *shape);

#endif
