/* Threads and timed waits, on pthreads. */
#include "base/os/thread.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>

#include "base/os/clock.h"

elk_status elk_thread_start(const char *name, void *(*body)(void *), void *argument,
                            elk_thread *out_thread)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    const int error = pthread_create(out_thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error) return elk_fail(ELK_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error));
    pthread_setname_np(*out_thread, name);
    return ELK_OK;
}

void elk_condition_init(elk_condition *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&condition->native, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool elk_condition_wait_until(elk_condition *condition, elk_mutex *mutex, int64_t deadline_ns)
{
    if (deadline_ns == ELK_FOREVER)
        return pthread_cond_wait(&condition->native, &mutex->native) == 0;
    const struct timespec until = elk_to_timespec(deadline_ns);
    return pthread_cond_timedwait(&condition->native, &mutex->native, &until) != ETIMEDOUT;
}

int elk_available_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}
