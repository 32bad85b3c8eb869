/* Threads and timed waits, on pthreads. */
#ifndef ELK_BASE_THREAD_H
#define ELK_BASE_THREAD_H

#include <pthread.h>

#include "base/status.h"

/* Starts a thread with signals blocked, so that they reach the host program's own threads.
 * `name` has at most 15 characters. */
elk_status elk_thread_start(const char *name, void *(*body)(void *), void *argument,
                            pthread_t *out_thread);

/* Initialises `condition` for deadlines on elk_now_ns(). */
void elk_condition_init(pthread_cond_t *condition);

/* One wait, which may end spuriously. False once `deadline_ns` has passed. */
bool elk_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ns);

/* The cores that this process may run on; at least 1. */
int elk_available_cores(void);

#endif
