/* What a thread may do inside the runtime: wait, or run the user's callbacks. */
#ifndef ELK_RUNTIME_REQUESTS_WAITING_H
#define ELK_RUNTIME_REQUESTS_WAITING_H

#include "base/interrupt.h"
#include "base/os/thread.h"

/* Code that the runtime calls back must not wait for the runtime: it would wait for itself.
 * These bracket such a call. They nest, and concern the calling thread alone. */
void elk_forbid_waiting(void);
void elk_allow_waiting(void);

bool elk_may_wait(void);

/* Fails, naming `what` was tried, if this thread may not wait. */
elk_status elk_check_may_wait(const char *what);

/* A thread that enforces a deadline leaves completion callbacks, which may be slow, to another.
 * These nest too. */
void elk_forbid_callbacks(void);
void elk_allow_callbacks(void);

bool elk_may_run_callbacks(void);

/* The state of a loop that waits for a condition on a caller's thread. */
typedef struct elk_wait {
    int64_t deadline_ns, next_poll_ns;
} elk_wait;

elk_wait elk_wait_begin(int64_t timeout_ns);

/* One wait, which may end spuriously. ELK_CANCELLED if the thread is interrupted, and
 * ELK_DEADLINE_EXCEEDED after the timeout. */
elk_status elk_wait_step(elk_wait *wait, elk_condition *condition, elk_mutex *lock)
    ELK_REQUIRES(lock);

#endif
