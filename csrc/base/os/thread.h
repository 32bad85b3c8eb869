/* Threads, mutexes and condition variables. */
#ifndef ELK_BASE_OS_THREAD_H
#define ELK_BASE_OS_THREAD_H

#include <pthread.h>

#include "base/os/lock_annotations.h"
#include "base/status.h"

typedef pthread_t elk_thread;

typedef struct ELK_LOCK_ANNOTATION(capability("mutex")) elk_mutex {
    pthread_mutex_t native;
} elk_mutex;

typedef struct elk_condition {
    pthread_cond_t native;
} elk_condition;

#define ELK_MUTEX_INITIALIZER {PTHREAD_MUTEX_INITIALIZER}

/* Starts a thread with signals blocked, so that they reach the host program's own threads.
 * `name` has at most 15 characters. */
elk_status elk_thread_start(const char *name, void *(*body)(void *), void *argument,
                            elk_thread *out_thread);

static inline void elk_thread_join(elk_thread thread)
{
    pthread_join(thread, NULL);
}

static inline void elk_thread_detach(elk_thread thread)
{
    pthread_detach(thread);
}

static inline elk_thread elk_thread_current(void)
{
    return pthread_self();
}

static inline bool elk_thread_is_current(elk_thread thread)
{
    return pthread_equal(thread, pthread_self());
}

static inline void elk_mutex_init(elk_mutex *mutex)
{
    pthread_mutex_init(&mutex->native, NULL);
}

static inline void elk_mutex_destroy(elk_mutex *mutex)
{
    pthread_mutex_destroy(&mutex->native);
}

static inline void elk_mutex_lock(elk_mutex *mutex) ELK_ACQUIRES(mutex) ELK_NO_LOCK_ANALYSIS
{
    pthread_mutex_lock(&mutex->native);
}

static inline void elk_mutex_unlock(elk_mutex *mutex) ELK_RELEASES(mutex) ELK_NO_LOCK_ANALYSIS
{
    pthread_mutex_unlock(&mutex->native);
}

/* Tells the analysis that `mutex` is held, where it cannot see that two paths lead to one lock. */
static inline void elk_mutex_assume_held(const elk_mutex *mutex) ELK_ASSERTS_HELD(mutex)
{
    (void)mutex;
}

void elk_condition_init(elk_condition *condition);

static inline void elk_condition_destroy(elk_condition *condition)
{
    pthread_cond_destroy(&condition->native);
}

static inline void elk_condition_signal(elk_condition *condition)
{
    pthread_cond_signal(&condition->native);
}

static inline void elk_condition_broadcast(elk_condition *condition)
{
    pthread_cond_broadcast(&condition->native);
}

/* One wait, which may end spuriously. */
static inline void elk_condition_wait(elk_condition *condition, elk_mutex *mutex)
    ELK_REQUIRES(mutex)
{
    pthread_cond_wait(&condition->native, &mutex->native);
}

/* The same, but false once elk_now_ns() has passed `deadline_ns`. */
bool elk_condition_wait_until(elk_condition *condition, elk_mutex *mutex, int64_t deadline_ns)
    ELK_REQUIRES(mutex);

/* The cores that this process may run on; at least 1. */
int elk_available_cores(void);

#endif
