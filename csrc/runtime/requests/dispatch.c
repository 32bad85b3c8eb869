/* The states of a request: queued, active and, exactly once, done. */
#include "runtime/requests/dispatch.h"

#include <string.h>

#include "runtime/requests/callbacks.h"
#include "runtime/requests/waiting.h"

/* A request with a shorter timeout than this cannot afford to be overtaken. */
#define OVERTAKABLE_TIMEOUT_NS (10 * ELK_MAX_OVERTAKING_NS)

static void count_pending(elk_request *request, int change) ELK_REQUIRES(request->engine->lock)
{
    if (request->is_selftest) return;
    request->engine->pending += change;
    elk_client *client = request->options.client;
    if (!client) return;
    elk_engine_assume_same(request->engine, client->engine);
    client->pending += change;
}

void elk_dispatch_make_ticket(elk_request *request)
{
    elk_engine *engine = request->engine;
    elk_engine_assume_same(engine, request->package->engine);
    elk_ticket_init(&request->ticket, &engine->scheduler, &request->package->flow, &request->job);
    elk_client *client = request->options.client;
    if (!client) return;
    elk_engine_assume_same(engine, client->engine);
    request->ticket.turns = &client->turns;
}

/* From here on the request is pending. */
static void make_pending(elk_request *request, int64_t now_ns) ELK_REQUIRES(request->engine->lock)
{
    const elk_package_settings *settings = &request->ticket.flow->settings;
    request->job.program = request->package->program;
    if (!request->job.transfer_timeout_ns)
        request->job.transfer_timeout_ns = settings->transfer_timeout_ns;
    if (!request->job.execution_timeout_ns)
        request->job.execution_timeout_ns = settings->execution_timeout_ns;
    request->timing.submitted_ns = now_ns;
    count_pending(request, 1);
    elk_request_hold(request);
}

void elk_dispatch_enqueue(elk_request *request, int64_t now_ns)
{
    const elk_package_settings *settings = &request->ticket.flow->settings;
    request->ticket.keeps_turn = request->job.flags & ELK_REQUEST_IN_TURN ||
                                 settings->latency_tolerance_ns || settings->period_ns ||
                                 request->job.deadline_ns - now_ns < OVERTAKABLE_TIMEOUT_NS;
    elk_scheduler_enqueue(&request->engine->scheduler, &request->ticket);
    make_pending(request, now_ns);
}

void elk_dispatch_finish(elk_request *request, elk_status outcome, int64_t now_ns)
{
    elk_engine *engine = request->engine;
    if (request->state == ELK_REQUEST_QUEUED)
        elk_scheduler_withdraw(&engine->scheduler, &request->ticket);
    if (request->job.deadline_ns != ELK_FOREVER)
        elk_heap_remove(&engine->deadlines, &request->deadline_node);
    count_pending(request, -1);
    if (!request->is_selftest)
        elk_statistics_count(&engine->statistics, outcome, now_ns - request->timing.submitted_ns);

    request->outcome = outcome;
    if (outcome != ELK_OK) request->message = strdup(elk_last_error());
    request->timing.completed_ns = now_ns;
    request->state = ELK_REQUEST_DONE;
    elk_condition_broadcast(&request->done);
    elk_condition_broadcast(&engine->changed);
    if (request->options.on_complete)
        elk_list_insert_before(&engine->finished, &request->finished_link);
    else
        elk_request_drop_hold(request);
}

size_t elk_dispatch_cancel_queued(elk_package *package)
{
    size_t count = 0;
    for (elk_ticket *ticket; (ticket = elk_flow_oldest(&package->flow)); count++) {
        elk_request *request = ELK_CONTAINER(ticket, elk_request, ticket);
        elk_engine_assume_same(package->engine, request->engine);
        elk_dispatch_finish(request, elk_request_abandon_error(request, ELK_CANCELLED),
                            elk_now_ns());
    }
    return count;
}

static elk_status hand_to_backend(elk_request *request, elk_state_change *change)
{
    elk_backend *backend = request->engine->backend;
    if (change) ELK_TRY(elk_state_prepare(request->engine, change, request->job.program));
    return request->runs_inline ? backend->ops->run_inline(backend, &request->job)
                                : backend->ops->start(backend, &request->job);
}

/* The last step that can keep a request from starting. */
static elk_status prepare_to_start(elk_request *request, int64_t now_ns)
    ELK_REQUIRES(request->engine->lock)
{
    if (now_ns >= request->job.deadline_ns)
        return elk_request_abandon_error(request, ELK_DEADLINE_EXCEEDED);
    elk_state_history *history = request->package->history;
    if (!history) return ELK_OK;
    return elk_state_begin(request->engine, history, request->job.flags, request->id,
                           &request->change);
}

/* Its ticket is active. Drops the lock meanwhile. */
static void start_job(elk_request *request, bool may_run_inline, int64_t now_ns)
    ELK_REQUIRES(request->engine->lock)
{
    elk_engine *engine = request->engine;
    elk_statistics_set_busy(&engine->statistics, true, now_ns);
    request->timing.started_ns = now_ns;
    request->state = ELK_REQUEST_ACTIVE;
    request->runs_inline = may_run_inline && engine->backend->ops->run_inline;

    /* One hold for the job, and one for this call, which may outlast it. */
    elk_request_hold(request);
    elk_request_hold(request);
    elk_state_change *change = request->change;
    engine->dispatching = !request->runs_inline;
    elk_mutex_unlock(&engine->lock);

    const elk_status status = hand_to_backend(request, change);
    if (status != ELK_OK) elk_job_complete(&request->job, status);

    elk_mutex_lock(&engine->lock);
    if (!request->runs_inline) {
        engine->dispatching = false;
        elk_condition_broadcast(&engine->changed);
    }
    elk_request_drop_hold(request);
}

void elk_dispatch_run_now(elk_request *request, int64_t now_ns)
{
    const elk_status status = prepare_to_start(request, now_ns);
    if (status != ELK_OK) {
        elk_dispatch_enqueue(request, now_ns);
        elk_dispatch_finish(request, status, now_ns);
        return;
    }
    make_pending(request, now_ns);
    elk_scheduler_start_alone(&request->engine->scheduler, &request->ticket, now_ns);
    start_job(request, true, now_ns);
}

static bool needs_selftest(const elk_engine *engine, const elk_ticket *ticket)
    ELK_REQUIRES(engine->lock)
{
    return engine->settings.selftest_policy == ELK_SELFTEST_EVERY_REQUEST &&
           !ticket->flow->settings.skip_selftest;
}

bool elk_dispatch_is_alone(const elk_request *request)
{
    const elk_engine *engine = request->engine;
    return elk_scheduler_is_idle_for(&engine->scheduler, request->ticket.flow) && !engine->paused &&
           !engine->dispatching && !needs_selftest(engine, &request->ticket);
}

/* The next request, if the backend has room for it. */
static elk_request *next_request(const elk_engine *engine) ELK_REQUIRES(engine->lock)
{
    if (engine->dispatching || engine->paused || engine->scheduler.queued == 0) return NULL;
    const size_t active = engine->scheduler.active, capacity = (size_t)engine->capacity;
    if (active >= capacity + engine->backend->interleaves) return NULL;
    elk_ticket *ticket = elk_scheduler_next(&engine->scheduler);
    if (!ticket) return NULL;
    if (active == capacity && !elk_scheduler_should_interrupt(&engine->scheduler, ticket))
        return NULL;
    return ELK_CONTAINER(ticket, elk_request, ticket);
}

static void start_what_can_start(elk_engine *engine) ELK_REQUIRES(engine->lock)
{
    for (elk_request *request; (request = next_request(engine));) {
        elk_engine_assume_same(engine, request->engine);
        elk_status status = ELK_OK;
        if (needs_selftest(engine, &request->ticket)) {
            if (!engine->has_test_result) {
                engine->test_wanted = true;
                elk_condition_signal(&engine->selftest_worker.wake);
                break;
            }
            engine->has_test_result = false;
            status = elk_error_restore(&engine->test_result);
        }
        const int64_t now_ns = elk_now_ns();
        if (status == ELK_OK) status = prepare_to_start(request, now_ns);
        if (status == ELK_OK) {
            elk_scheduler_start(&engine->scheduler, &request->ticket, now_ns);
            start_job(request, false, now_ns);
        } else {
            elk_dispatch_finish(request, status, now_ns);
        }
    }
    engine->has_test_result = false;
}

void elk_dispatch_and_unlock(elk_engine *engine)
{
    /* The device gets its next job before any callback gets to run. */
    start_what_can_start(engine);
    if (!elk_list_empty(&engine->finished)) elk_callbacks_run(engine);
    elk_mutex_unlock(&engine->lock);
}

elk_status elk_dispatch_and_return(elk_engine *engine, elk_status status)
{
    elk_error result;
    elk_error_save(&result, status);
    elk_dispatch_and_unlock(engine);
    return elk_error_restore(&result);
}

void elk_dispatch_abandon(elk_request *request, elk_status reason)
{
    elk_engine *engine = request->engine;
    if (elk_engine_is_inherited(engine)) return;
    elk_mutex_lock(&engine->lock);
    elk_request *child = request->child;
    elk_request_retain(child);
    if (request->state != ELK_REQUEST_DONE && !request->abandoned) {
        const bool active = request->state == ELK_REQUEST_ACTIVE;
        request->abandoned = reason;
        elk_heap_remove(&engine->deadlines, &request->deadline_node);
        if (!request->pinned)
            elk_dispatch_finish(request, elk_request_abandon_error(request, reason), elk_now_ns());
        if (active && engine->backend->ops->cancel) {
            elk_request_hold(request);
            elk_mutex_unlock(&engine->lock);
            engine->backend->ops->cancel(engine->backend, &request->job);
            elk_mutex_lock(&engine->lock);
            elk_request_drop_hold(request);
        }
    }
    elk_dispatch_and_unlock(engine);
    if (child) elk_dispatch_abandon(child, reason);
    elk_request_release(child);
}

void elk_request_abort(elk_request *request)
{
    elk_dispatch_abandon(request, ELK_CANCELLED);
}

bool elk_request_cancel(elk_request *request)
{
    if (elk_engine_is_inherited(request->engine)) return false;
    elk_mutex_lock(&request->engine->lock);
    const bool queued = request->state == ELK_REQUEST_QUEUED;
    if (queued)
        elk_dispatch_finish(request, elk_request_abandon_error(request, ELK_CANCELLED),
                            elk_now_ns());
    elk_dispatch_and_unlock(request->engine);
    return queued;
}

void elk_request_retract(elk_request *request)
{
    if (elk_engine_is_inherited(request->engine)) return;
    elk_mutex_lock(&request->engine->lock);
    request->retracted = true;
    elk_state_change *change = NULL;
    if (request->state == ELK_REQUEST_DONE && request->outcome == ELK_OK) {
        change = request->change;
        request->change = NULL;
    }
    elk_mutex_unlock(&request->engine->lock);
    if (change)
        elk_state_undo(change);
    else
        elk_request_abort(request);
}

elk_status elk_dispatch_pause(elk_engine *engine)
{
    elk_wait wait = elk_wait_begin(ELK_FOREVER);
    while (engine->paused) ELK_TRY(elk_wait_step(&wait, &engine->changed, &engine->lock));
    engine->paused = true;
    elk_status status = ELK_OK;
    while (status == ELK_OK && (engine->scheduler.active || engine->dispatching))
        status = elk_wait_step(&wait, &engine->changed, &engine->lock);
    if (status != ELK_OK) elk_dispatch_resume(engine);
    return status;
}

void elk_dispatch_resume(elk_engine *engine)
{
    engine->paused = false;
    elk_condition_broadcast(&engine->changed);
}
