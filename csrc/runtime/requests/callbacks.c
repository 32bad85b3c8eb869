/* Runs completion callbacks on a suitable thread, and notices one that is stuck. */
#include "runtime/requests/callbacks.h"

#include "runtime/requests/request.h"
#include "runtime/requests/waiting.h"

/* On the stack of the thread that is in the callback. */
typedef struct running_callback {
    elk_link link;
    int64_t since_ns;
} running_callback;

static elk_request *take_first(elk_link *requests)
{
    elk_request *first = ELK_CONTAINER(requests->next, elk_request, finished_link);
    elk_list_remove(&first->finished_link);
    return first;
}

static void call(elk_engine *engine, elk_request *request) ELK_REQUIRES(engine->lock)
{
    running_callback running = {.since_ns = elk_coarse_now_ns()};
    elk_list_insert_before(&engine->running_callbacks, &running.link);
    elk_mutex_unlock(&engine->lock);
    elk_forbid_waiting();
    request->options.on_complete(request->options.user_data, request);
    elk_allow_waiting();
    elk_mutex_lock(&engine->lock);
    elk_list_remove(&running.link);
    elk_engine_assume_same(engine, request->engine);
    elk_request_drop_hold(request);
}

static void *call_deferred(void *argument)
{
    elk_engine *engine = argument;
    elk_mutex_lock(&engine->lock);
    while (!engine->stopping) {
        if (elk_list_empty(&engine->deferred))
            elk_condition_wait(&engine->callback_worker.wake, &engine->lock);
        else
            call(engine, take_first(&engine->deferred));
    }
    elk_mutex_unlock(&engine->lock);
    return NULL;
}

void elk_callbacks_run(elk_engine *engine)
{
    while (!elk_list_empty(&engine->finished)) {
        elk_request *request = take_first(&engine->finished);
        /* A child's callback is the runtime's own, and its parent's deadline may depend on it. */
        const bool should_defer = !request->parent && !elk_may_run_callbacks();
        if (should_defer && elk_engine_wake(engine, &engine->callback_worker, "elk-callbacks",
                                            call_deferred) == ELK_OK)
            elk_list_insert_before(&engine->deferred, &request->finished_link);
        else
            call(engine, request);
    }
}

elk_status elk_callbacks_check_progress(elk_engine *engine)
{
    elk_mutex_lock(&engine->lock);
    const elk_link *running = &engine->running_callbacks;
    const int64_t since_ns = elk_list_empty(running)
                                 ? ELK_FOREVER
                                 : ELK_CONTAINER(running->next, running_callback, link)->since_ns;
    elk_mutex_unlock(&engine->lock);
    if (elk_now_ns() - since_ns < ELK_STUCK_CALLBACK_NS) return ELK_OK;
    return elk_fail(ELK_DEADLINE_EXCEEDED,
                    "a completion callback on %s has not returned after %d s, so the close will "
                    "finish in the background: hand slow work to another thread",
                    engine->info.uri, (int)(ELK_STUCK_CALLBACK_NS / ELK_SECOND));
}
