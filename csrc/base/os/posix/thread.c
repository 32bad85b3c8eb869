/* Threads, mutexes and condition variables, on pthreads. */
#include "base/os/thread.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>

#include "base/os/clock.h"

/* Returns the previous mask. */
static sigset_t block_signals(void)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    return previous;
}

/* The variants of these calls that take the monotonic clock are unknown to ThreadSanitizer. */
static struct timespec on_wall_clock(int64_t deadline_ns)
{
    return elk_to_timespec(elk_time_add(elk_wall_clock_ns(), deadline_ns - elk_now_ns()));
}

elk_status elk_thread_start(const char *name, void *(*body)(void *), void *argument,
                            elk_thread *out_thread)
{
    const sigset_t previous = block_signals();
    const int error = pthread_create(out_thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error) return elk_fail(ELK_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error));
    pthread_setname_np(*out_thread, name);
    return ELK_OK;
}

void elk_thread_join(elk_thread thread)
{
    pthread_join(thread, NULL);
}

bool elk_thread_join_until(elk_thread thread, int64_t deadline_ns)
{
    const struct timespec until = on_wall_clock(deadline_ns);
    return pthread_timedjoin_np(thread, NULL, &until) == 0;
}

void elk_thread_detach(elk_thread thread)
{
    pthread_detach(thread);
}

elk_thread elk_thread_current(void)
{
    return pthread_self();
}

bool elk_thread_is_current(elk_thread thread)
{
    return pthread_equal(thread, pthread_self());
}

void elk_thread_yield(void)
{
    sched_yield();
}

void elk_call_with_signals_blocked(void (*function)(void))
{
    const sigset_t previous = block_signals();
    function();
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

int elk_available_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void elk_call_once(elk_once *once, void (*function)(void))
{
    pthread_once(&once->native, function);
}

void elk_mutex_init(elk_mutex *mutex)
{
    pthread_mutex_init(&mutex->native, NULL);
}

void elk_mutex_destroy(elk_mutex *mutex)
{
    pthread_mutex_destroy(&mutex->native);
}

/* The analysis knows nothing of the native mutex, so it cannot check these two bodies. */
ELK_NO_LOCK_ANALYSIS void elk_mutex_lock(elk_mutex *mutex)
{
    pthread_mutex_lock(&mutex->native);
}

ELK_NO_LOCK_ANALYSIS void elk_mutex_unlock(elk_mutex *mutex)
{
    pthread_mutex_unlock(&mutex->native);
}

bool elk_mutex_lock_until(elk_mutex *mutex, int64_t deadline_ns)
{
    const struct timespec until = on_wall_clock(deadline_ns);
    return pthread_mutex_timedlock(&mutex->native, &until) == 0;
}

void elk_condition_init(elk_condition *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&condition->native, &attributes);
    pthread_condattr_destroy(&attributes);
}

void elk_condition_destroy(elk_condition *condition)
{
    pthread_cond_destroy(&condition->native);
}

void elk_condition_signal(elk_condition *condition)
{
    pthread_cond_signal(&condition->native);
}

void elk_condition_broadcast(elk_condition *condition)
{
    pthread_cond_broadcast(&condition->native);
}

void elk_condition_wait(elk_condition *condition, elk_mutex *mutex)
{
    pthread_cond_wait(&condition->native, &mutex->native);
}

bool elk_condition_wait_until(elk_condition *condition, elk_mutex *mutex, int64_t deadline_ns)
{
    if (deadline_ns == ELK_FOREVER)
        return pthread_cond_wait(&condition->native, &mutex->native) == 0;
    const struct timespec until = elk_to_timespec(deadline_ns);
    return pthread_cond_timedwait(&condition->native, &mutex->native, &until) != ETIMEDOUT;
}
