/* The thread that expires requests. */
#include "runtime/requests/timer.h"

#include "runtime/requests/dispatch.h"
#include "runtime/requests/waiting.h"

static elk_request *request_of(const elk_heap_node *node)
{
    return ELK_CONTAINER(node, elk_request, deadline_node);
}

static bool is_due_earlier(const elk_heap_node *a, const elk_heap_node *b)
{
    return request_of(a)->job.deadline_ns < request_of(b)->job.deadline_ns;
}

static void *expire_requests(void *argument)
{
    elk_engine *engine = argument;
    elk_forbid_callbacks();
    elk_mutex_lock(&engine->lock);
    while (!engine->stopping) {
        elk_request *first = engine->deadlines.first ? request_of(engine->deadlines.first) : NULL;
        if (!first || elk_now_ns() < first->job.deadline_ns) {
            /* It keeps an earlier time that it was given, even if that request has completed, so
             * that a stream of requests with one timeout does not wake it for each. */
            if (engine->timer_due_ns <= elk_now_ns())
                engine->timer_due_ns = first ? first->job.deadline_ns : ELK_FOREVER;
            elk_condition_wait_until(&engine->timer_worker.wake, &engine->lock,
                                     engine->timer_due_ns);
            continue;
        }
        elk_request_retain(first);
        elk_mutex_unlock(&engine->lock);
        elk_dispatch_abandon(first, ELK_DEADLINE_EXCEEDED);
        elk_request_release(first);
        elk_mutex_lock(&engine->lock);
    }
    elk_mutex_unlock(&engine->lock);
    return NULL;
}

elk_status elk_timer_watch(elk_request *request)
{
    elk_engine *engine = request->engine;
    if (request->job.deadline_ns == ELK_FOREVER) return ELK_OK;
    if (!engine->timer_worker.started || request->job.deadline_ns < engine->timer_due_ns) {
        ELK_TRY(elk_engine_wake(engine, &engine->timer_worker, "elk-timer", expire_requests));
        engine->timer_due_ns = request->job.deadline_ns;
    }
    engine->deadlines.precedes = is_due_earlier;
    elk_heap_insert(&engine->deadlines, &request->deadline_node);
    return ELK_OK;
}
