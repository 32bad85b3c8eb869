/* A pass takes up to one hardware batch of a job's items through all of a model's steps. */
#ifndef ELK_EDGETPU_PASS_H
#define ELK_EDGETPU_PASS_H

#include "backends/edgetpu/program.h"

typedef struct elk_tpu_pass {
    elk_job *job;
    elk_tpu_workspace *workspace;
    size_t first_item, items;

    /* Zero at first. */
    const elk_tpu_step *step; /* the accelerator step that it has reached */
    size_t first_row;         /* of that step's rows, over all items, in the request */
    elk_tpu_request request;
    int64_t step_started_ns;
} elk_tpu_pass;

/* Does the host's work up to the next hardware request, which it puts in `request`: takes the
 * results of the previous one, runs host steps and converts inputs. At the end, with the outputs
 * written and the state committed, `step` is NULL.
 *
 * Pins the job. If `*out_pinned`, the caller unpins or completes it. `thread_pool` may be NULL. */
elk_status elk_tpu_pass_advance(elk_tpu_pass *pass, elk_thread_pool *thread_pool, bool *out_pinned);

#endif
