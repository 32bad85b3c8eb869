/* Runs one job on the servers, without a thread that waits for it. */
#ifndef ELK_CLIENT_INFERENCE_H
#define ELK_CLIENT_INFERENCE_H

#include "client/loop.h"
#include "runtime/backend.h"

/* Called once, on one of the loop's threads. The job is left to be completed, and is pinned after a
 * success. */
typedef void (*elk_inference_done)(elk_job *job, elk_outcome outcome);

/* Sends the job's first message before it returns, so that jobs leave in the order in which they
 * start. On failure `on_done` is never called. */
elk_status elk_inference_start(elk_loop *loop, elk_job *job, elk_inference_done on_done);

#endif
