/* Lets an idle member take over the jobs that a slow or hung one holds up. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_TAKEOVER_H
#define ELK_BACKENDS_COMPOSITE_POOL_TAKEOVER_H

#include "backends/composite/pool/job.h"

/* The thread that looks again at jobs that were not late yet. The pool has been attached. Stopping
 * is harmless if it never started. */
elk_status elk_takeover_start(elk_pool *pool);
void elk_takeover_stop(elk_pool *pool);

/* A job has just been sent to `place`. */
void elk_takeover_watch(elk_pool *pool, elk_placement place);

/* `done` has just succeeded. If that leaves its member idle, it becomes the standby of that
 * program's other jobs. */
void elk_takeover_offer(elk_pool *pool, const elk_pool_job *done);

#endif
