/* Makes a segment of a run of operators, and joins the stages through slots. */
#ifndef ELK_GRAPH_PASSES_SEGMENT_H
#define ELK_GRAPH_PASSES_SEGMENT_H

#include "graph/function.h"

/* Serves all the segments of one function. */
typedef struct elk_segment_builder {
    const elk_function *function;
    elk_region *memory;
    int32_t *numbers;  /* by tensor: its number in the segment under way, or ELK_NONE */
    int32_t *members;  /* the tensors that have one */
    bool *is_computed; /* by that number */
    size_t member_count;
} elk_segment_builder;

elk_status elk_segment_builder_init(elk_segment_builder *builder, const elk_function *function,
                                    elk_region *memory, elk_region *temporary);

/* A segment numbers its own tensors, so that a plan costs no more than its segment is long.
 * `is_key` marks its key inputs, by the function's numbers, and is cleared. */
elk_status elk_build_segment(elk_segment_builder *builder, const elk_created_op *const *operations,
                             size_t count, bool *is_key, elk_segment **out_segment);

/* Once every stage is made: gives a slot to each tensor that passes between stages, lists the
 * segments' outputs, and finds the stage after which each slot is dead. */
elk_status elk_assign_slots(elk_function *function, elk_region *memory, elk_region *temporary);

#endif
