/* Threads, mutexes and condition variables. Deadlines are on the clock of elk_now_ns(). */
#ifndef ELK_BASE_OS_THREAD_H
#define ELK_BASE_OS_THREAD_H

#include "base/os/lock_annotations.h"
#include "base/os/posix/platform.h"
#include "base/status.h"

typedef elk_native_thread elk_thread;

/* Starts a thread with signals blocked, so that they reach the host program's own threads.
 * `name` has at most 15 characters. */
elk_status elk_thread_start(const char *name, void *(*body)(void *), void *argument,
                            elk_thread *out_thread);

void elk_thread_join(elk_thread thread);

/* False if the thread is still running at `deadline_ns`. It is then neither joined nor detached. */
bool elk_thread_join_until(elk_thread thread, int64_t deadline_ns);

void elk_thread_detach(elk_thread thread);
elk_thread elk_thread_current(void);
bool elk_thread_is_current(elk_thread thread);

/* Lets another thread use this core. */
void elk_thread_yield(void);

/* Calls `function` with signals blocked, so that the threads that it starts inherit that mask. */
void elk_call_with_signals_blocked(void (*function)(void));

/* The cores that this process may run on; at least 1. */
int elk_available_cores(void);

typedef struct elk_once {
    elk_native_once native;
} elk_once;

#define ELK_ONCE_INITIALIZER {ELK_NATIVE_ONCE_INITIALIZER}

/* Calls `function` the first time only. Every caller returns after it has finished. */
void elk_call_once(elk_once *once, void (*function)(void));

/* Not recursive. */
typedef struct ELK_LOCK_ANNOTATION(capability("mutex")) elk_mutex {
    elk_native_mutex native;
} elk_mutex;

#define ELK_MUTEX_INITIALIZER {ELK_NATIVE_MUTEX_INITIALIZER}

void elk_mutex_init(elk_mutex *mutex);
void elk_mutex_destroy(elk_mutex *mutex);
void elk_mutex_lock(elk_mutex *mutex) ELK_ACQUIRES(mutex);
void elk_mutex_unlock(elk_mutex *mutex) ELK_RELEASES(mutex);

/* False if another thread still holds it at `deadline_ns`, which may have passed already. */
bool elk_mutex_lock_until(elk_mutex *mutex, int64_t deadline_ns) ELK_ACQUIRES_IF(true, mutex);

/* Tells the analysis that `mutex` is held, where it cannot see that two paths lead to one lock. */
static inline void elk_mutex_assume_held(const elk_mutex *mutex) ELK_ASSERTS_HELD(mutex)
{
    (void)mutex;
}

typedef struct elk_condition {
    elk_native_condition native;
} elk_condition;

void elk_condition_init(elk_condition *condition);
void elk_condition_destroy(elk_condition *condition);
void elk_condition_signal(elk_condition *condition);
void elk_condition_broadcast(elk_condition *condition);

/* One wait, which may end spuriously. */
void elk_condition_wait(elk_condition *condition, elk_mutex *mutex) ELK_REQUIRES(mutex);

/* The same, but false once `deadline_ns` has passed. */
bool elk_condition_wait_until(elk_condition *condition, elk_mutex *mutex, int64_t deadline_ns)
    ELK_REQUIRES(mutex);

#endif
