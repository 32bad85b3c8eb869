/* Works out a function's shapes and plans from those of its inputs, without running it. */
#ifndef ELK_GRAPH_SHAPE_INFERENCE_H
#define ELK_GRAPH_SHAPE_INFERENCE_H

#include "graph/plan_cache.h"

/* Starts as {0}. */
typedef struct elk_inferred_shapes {
    const elk_function *function;
    elk_array *slots; /* with shapes and no data */
    bool *is_guess;   /* by slot: only a run can tell, and the file or the operator suggests this */
    elk_plan **plans; /* by stage; NULL for one that is dynamic, or that only a run can plan */
    bool has_dynamic_outputs;
    bool needs_shapes; /* the inputs' shapes do not work, so all others are the file's */
    elk_region memory;
} elk_inferred_shapes;

/* Gives each slot the function's own shape. Change those of the inputs before the next call. Call
 * elk_inferred_shapes_free() even after a failure. */
elk_status elk_inferred_shapes_init(elk_inferred_shapes *shapes, const elk_function *function);

/* Fails if a segment cannot be planned for shapes that are certain. */
elk_status elk_infer_shapes(elk_inferred_shapes *shapes, elk_plan_cache *cache, bool is_permanent,
                            elk_budget *budget);

/* After elk_infer_shapes() has failed, makes the inputs' shapes a placeholder. */
void elk_inferred_shapes_give_up(elk_inferred_shapes *shapes);

void elk_inferred_shapes_free(elk_inferred_shapes *shapes);

static inline const elk_shape *elk_inferred_shape(const elk_inferred_shapes *shapes, int32_t tensor)
{
    const int32_t slot = shapes->function->places[tensor].slot;
    return slot == ELK_NONE ? &shapes->function->tensors[tensor].shape : &shapes->slots[slot].shape;
}

/* Shapes that a caller gave and that cannot be planned for are the caller's mistake. */
static inline elk_status elk_blame_inputs(elk_status status)
{
    if (status != ELK_INVALID_MODEL) return status;
    return elk_fail(ELK_INVALID_ARGUMENT, "the model cannot run on these inputs: %s",
                    elk_last_error());
}

/* Whoever runs a model allocates its inputs and outputs, which the arena does not count. */
elk_status elk_expect_boundary_bytes(uint64_t bytes, const char *what);

#endif
