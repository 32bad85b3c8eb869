/* Background calls. The thread and its caller each hold a reference, so either may finish first. */
#include "base/background.h"

#include <stdlib.h>

#include "base/interrupt.h"
#include "base/os/process.h"
#include "base/os/thread.h"
#include "base/refcount.h"

typedef enum stage { WORKING, RETURNED, FINISHED, CLEANED_UP } stage;

struct elk_background {
    elk_refcount references;
    elk_thread thread;
    elk_status (*work)(void *);
    void (*clean_up)(void *);
    void *argument;
    elk_error outcome;     /* written by the thread before it reaches RETURNED */
    atomic_bool abandoned; /* written with the lock held */

    elk_mutex lock;
    elk_condition changed;
    stage stage ELK_GUARDED_BY(lock);
};

static atomic_int abandoned_calls;

/* A forked child has none of their threads. */
static void forget_abandoned_calls(void)
{
    abandoned_calls = 0;
}

ELK_AT_LOAD(watch_forks)
{
    elk_on_fork(NULL, NULL, forget_abandoned_calls);
}

static void release(elk_background *call)
{
    if (!elk_refcount_release(&call->references)) return;
    elk_condition_destroy(&call->changed);
    elk_mutex_destroy(&call->lock);
    free(call);
}

static void reach(elk_background *call, stage reached)
{
    elk_mutex_lock(&call->lock);
    call->stage = reached;
    elk_condition_broadcast(&call->changed);
    elk_mutex_unlock(&call->lock);
}

static bool wait_for(elk_background *call, stage wanted, int64_t until_ns)
{
    elk_mutex_lock(&call->lock);
    while (call->stage < wanted && elk_now_ns() < until_ns)
        elk_condition_wait_until(&call->changed, &call->lock, until_ns);
    const bool reached = call->stage >= wanted;
    elk_mutex_unlock(&call->lock);
    return reached;
}

static bool is_abandoned(void *call)
{
    return ((elk_background *)call)->abandoned;
}

static void *run(void *argument)
{
    elk_background *call = argument;
    elk_set_interrupt_check(is_abandoned, call);
    elk_error_save(&call->outcome, call->work(call->argument));
    reach(call, RETURNED);

    /* Cleaning up may block too, so this thread stays until it knows whether to. */
    elk_mutex_lock(&call->lock);
    while (call->stage != FINISHED && !call->abandoned)
        elk_condition_wait(&call->changed, &call->lock);
    elk_mutex_unlock(&call->lock);
    if (call->abandoned) {
        call->clean_up(call->argument);
        abandoned_calls--;
        reach(call, CLEANED_UP);
    }
    release(call);
    return NULL;
}

elk_status elk_background_start(const char *thread_name, elk_status (*work)(void *),
                                void (*clean_up)(void *), void *argument, elk_background **out_call)
{
    elk_background *call = malloc(sizeof *call);
    if (!call) return elk_out_of_memory();
    *call =
        (elk_background){.references = 2, .work = work, .clean_up = clean_up, .argument = argument};
    elk_mutex_init(&call->lock);
    elk_condition_init(&call->changed);
    const elk_status status = elk_thread_start(thread_name, run, call, &call->thread);
    if (status == ELK_OK) {
        *out_call = call;
    } else {
        call->references = 1;
        release(call);
    }
    return status;
}

elk_status elk_background_wait(elk_background *call, int64_t until_ns)
{
    while (
        !wait_for(call, RETURNED, elk_earlier(until_ns, elk_deadline_in(ELK_INTERRUPT_POLL_NS)))) {
        if (elk_now_ns() >= until_ns)
            return elk_fail(ELK_DEADLINE_EXCEEDED, "the call has not returned");
        ELK_TRY(elk_check_interrupt());
    }
    return ELK_OK;
}

elk_status elk_background_finish(elk_background *call)
{
    reach(call, FINISHED);
    elk_thread_join(call->thread);
    const elk_status status = elk_error_restore(&call->outcome);
    release(call);
    return status;
}

void elk_background_abandon(elk_background *call, int64_t wait_ns)
{
    abandoned_calls++;
    elk_mutex_lock(&call->lock);
    call->abandoned = true;
    elk_condition_broadcast(&call->changed);
    elk_mutex_unlock(&call->lock);
    if (wait_for(call, CLEANED_UP, elk_deadline_in(wait_ns)))
        elk_thread_join(call->thread);
    else
        elk_thread_detach(call->thread);
    release(call);
}

bool elk_background_any_abandoned(void)
{
    return abandoned_calls > 0;
}
