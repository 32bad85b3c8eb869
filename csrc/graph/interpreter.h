/* Runs a function stage by stage: finds each segment's plan, performs the dynamic operators, and
 * makes the calls that those ask for. */
#ifndef ELK_GRAPH_INTERPRETER_H
#define ELK_GRAPH_INTERPRETER_H

#include "graph/module_parts.h"
#include "graph/plan_runner.h"
#include "graph/variables.h"

enum {
    ELK_MAX_CALL_DEPTH = 64, /* counting the entry */

    /* A loop that makes a tensor a little longer each time would take hours to reach any other
     * limit. */
    ELK_MAX_NEW_PLANS = 1 << 16, /* in one run */
};

/* One call of a function. */
typedef struct elk_activation {
    const elk_function *function;
    elk_array *slots; /* and then room for a dynamic step's operands; none has a value at first */
    size_t capacity, next_stage;
} elk_activation;

/* For one thread at a time. */
typedef struct elk_interpreter {
    struct elk_module *module;
    elk_plan_runner *runners; /* one for each segment */
    uint8_t *arena;           /* segments take turns with it, since none runs inside another */
    size_t arena_bytes;
    elk_array_store store;
    elk_variables variables;
    elk_region memory;

    /* The current run. */
    const elk_run_context *context;
    elk_activation calls[ELK_MAX_CALL_DEPTH];
    size_t depth;
    uint64_t work;
    size_t new_plans;
    elk_plan_runner *paused; /* at an external step */

    /* Lets a segment of the outermost function write a result straight to where its caller wants
     * it. It leaves `*out_data` NULL for a slot that the caller does not get. */
    elk_status (*place_result)(struct elk_interpreter *interpreter, int32_t slot,
                               const elk_tensor *tensor, void **out_data);
} elk_interpreter;

/* `interpreter` starts zeroed. Call elk_interpreter_free() even after a failure. */
elk_status elk_interpreter_init(elk_interpreter *interpreter, struct elk_module *module);
void elk_interpreter_free(elk_interpreter *interpreter);

/* Makes the plans of `shapes` the current ones, with the memory that they need. */
elk_status elk_interpreter_warm_up(elk_interpreter *interpreter, const elk_inferred_shapes *shapes);

/* Starts a call. The caller then gives values to the slots of the function's inputs. */
elk_status elk_interpreter_enter(elk_interpreter *interpreter, const elk_function *function);

/* Runs the innermost call to its end, or to an external step, whose node `*out_external` then is.
 */
elk_status elk_interpreter_advance(elk_interpreter *interpreter, const elk_node **out_external);

/* Replaces `array` by the value of one of the innermost call's tensors. */
elk_status elk_interpreter_read(elk_interpreter *interpreter, int32_t tensor, elk_array *array);

/* Ends the innermost call, in whatever state it is. */
void elk_interpreter_leave(elk_interpreter *interpreter);

/* Between runs, frees all memory beyond an arena of this size. */
void elk_interpreter_trim(elk_interpreter *interpreter, size_t arena_bytes);

#endif
