/* A persistent pool of threads that share the tasks of one operator. */
#ifndef ELK_BASE_THREAD_POOL_H
#define ELK_BASE_THREAD_POOL_H

#include "base/status.h"

enum { ELK_MAX_THREADS = 256 };

typedef struct elk_thread_pool elk_thread_pool;

/* `worker` is below the pool's thread count and unique among the tasks running at one time, so it
 * can index scratch memory. */
typedef void (*elk_task)(void *context, size_t index, int worker);

/* `threads` counts the caller. The others start when first needed; if they cannot, the caller
 * does their share. */
elk_status elk_thread_pool_create(int threads, elk_thread_pool **out_pool);
void elk_thread_pool_destroy(elk_thread_pool *pool);

/* Uses at most `threads` from now on, and lets idle ones spin briefly before they sleep or not.
 * May be called from any thread. */
void elk_thread_pool_limit(elk_thread_pool *pool, int threads, bool spin);

/* The threads in use; 1 for a NULL pool. */
int elk_thread_pool_width(const elk_thread_pool *pool);

/* Runs `task` for each index below `count` and returns when all are done. One caller at a time.
 * A NULL pool runs them all on the calling thread. */
void elk_thread_pool_run(elk_thread_pool *pool, size_t count, elk_task task, void *context);

#endif
