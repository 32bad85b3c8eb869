/* Handing a job to a package on another device, for the backends that are built from others. */
#ifndef ELK_RUNTIME_REQUESTS_FORWARD_H
#define ELK_RUNTIME_REQUESTS_FORWARD_H

#include "runtime/backend.h"

typedef struct elk_forwarding {
    elk_package *package;
    const void *const *inputs;
    void *const *outputs;
    uint32_t flags;     /* elk_request_flags, usually the job's */
    int32_t first_step; /* where the package's plan starts within the job's */

    /* Called once, as a completion callback is, when the other device has let go of the buffers.
     * A failure's message is this thread's last error. */
    void (*on_return)(void *user_data, elk_status status);
    void *user_data;
} elk_forwarding;

/* Submits a request with the job's batch, priority, watchdogs and time left. The job must
 * stay pinned until it returns, and has one such request at a time. Abandoning the job aborts it,
 * and its watchdogs and timing events are reported as the job's. If the job then fails,
 * what the request did to a state is undone. On failure `on_return` is never
 * called. */
elk_status elk_job_forward(elk_job *job, const elk_forwarding *forwarding);

/* Called with the lock of the job's device held. It may ask the members, but must not wait. */
typedef bool (*elk_job_filter)(void *user_data, elk_job *job);

/* Aborts the requests that do the jobs of `engine` for which `is_wanted` holds, oldest first. They
 * return with ELK_CANCELLED, unless they end otherwise meanwhile. */
void elk_recall_jobs(elk_engine *engine, elk_job_filter is_wanted, void *user_data);

#endif
