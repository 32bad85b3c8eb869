/* What the caller of a run lends to its steps. */
#ifndef ELK_GRAPH_RUN_CONTEXT_H
#define ELK_GRAPH_RUN_CONTEXT_H

#include "base/thread_pool.h"

typedef struct elk_run_context {
    elk_thread_pool *pool; /* may be NULL */

    /* Optional. Called after each host step and before each call of a subgraph; a failure ends the
     * run. `step` is an index into the plan of the entry's description, or -1 for any other work,
     * such as a step inside a loop. */
    elk_status (*after_step)(void *user_data, int32_t step);
    void *user_data;
} elk_run_context;

static inline elk_status elk_report_step(const elk_run_context *context, int32_t step)
{
    return context->after_step ? context->after_step(context->user_data, step) : ELK_OK;
}

#endif
