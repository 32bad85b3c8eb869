/* Which thread runs a completion callback, and for how long it has. */
#include "runtime/requests/callbacks.h"

#include "runtime/requests/dispatch.h"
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

static void call(elk_request *request)
{
    elk_engine *engine = request->engine;
    running_callback running = {.since_ns = elk_coarse_now_ns()};
    elk_list_insert_before(&engine->running_callbacks, &running.link);
    elk_mutex_unlock(&engine->lock);
    elk_forbid_waiting();
    request->options.on_complete(request->options.user_data, request);
    elk_allow_waiting();
    elk_mutex_lock(&engine->lock);
    elk_list_remove(&running.link);
    elk_dispatch_let_go(request);
}

static void *call_deferred(void *argument)
{
    elk_engine *engine = argument;
    elk_mutex_lock(&engine->lock);
    while (!engine->stopping) {
        if (elk_list_empty(&engine->deferred))
            elk_condition_wait(&engine->caller.wake, &engine->lock);
        else
            call(take_first(&engine->deferred));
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
        if (should_defer &&
            elk_engine_wake(engine, &engine->caller, "elk-callbacks", call_deferred) == ELK_OK)
            elk_list_insert_before(&engine->deferred, &request->finished_link);
        else
            call(request);
    }
}

elk_status elk_callbacks_check_progress(const elk_engine *engine)
{
    if (elk_list_empty(&engine->running_callbacks)) return ELK_OK;
    const running_callback *oldest =
        ELK_CONTAINER(engine->running_callbacks.next, running_callback, link);
    if (elk_now_ns() - oldest->since_ns < ELK_CALLBACK_PATIENCE_NS) return ELK_OK;
    return elk_fail(ELK_DEADLINE_EXCEEDED,
                    "a completion callback on %s has not returned after %d s, so the close will "
                    "finish in the background: hand slow work to another thread",
                    engine->info.uri, (int)(ELK_CALLBACK_PATIENCE_NS / ELK_SECOND));
}
