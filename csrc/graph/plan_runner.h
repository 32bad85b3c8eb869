/* Runs the plans of one segment, one at a time, in given memory. */
#ifndef ELK_GRAPH_PLAN_RUNNER_H
#define ELK_GRAPH_PLAN_RUNNER_H

#include "graph/planner.h"
#include "graph/run_context.h"

/* Starts as {0}. */
typedef struct elk_plan_runner {
    elk_plan *plan;
    uint8_t *arena;

    /* By port. The caller sets these before elk_plan_runner_start(). */
    void **inputs, **outputs, **variables;

    elk_run *runs; /* one for each step */
    void **operands;
    struct elk_moving_operand *moving; /* those that lie in a port's buffer */
    size_t moving_count, next_step;
    elk_region memory;
} elk_plan_runner;

/* Takes over a reference to `plan`, even on failure. Only the first call allocates. */
elk_status elk_plan_runner_set_plan(elk_plan_runner *runner, elk_plan *plan);
void elk_plan_runner_free(elk_plan_runner *runner);

/* `arena` has the plan's `arena_bytes`. Copies in the inputs that steps cannot read in place. */
void elk_plan_runner_start(elk_plan_runner *runner, uint8_t *arena);

/* Runs host steps up to the next external one, and sets `*out_external` to its node. At the end,
 * with the outputs written, sets it to NULL. Steps that are not `is_described` are reported to the
 * context as ELK_NONE. */
elk_status elk_plan_runner_advance(elk_plan_runner *runner, const elk_run_context *context,
                                   bool is_described, const elk_node **out_external);

/* Where one of the plan's values is. */
void *elk_plan_runner_address(const elk_plan_runner *runner, int32_t value);

#endif
