/* The states of a request: queued, active and, exactly once, done. */
#include "runtime/requests/dispatch.h"

#include <string.h>

#include "runtime/requests/callbacks.h"
#include "runtime/requests/waiting.h"

/* A request with a shorter timeout than this cannot afford to be overtaken. */
#define PATIENT_TIMEOUT_NS (10 * ELK_MAX_OVERTAKING_NS)

static void count_pending(elk_request *request, int change)
{
    if (request->is_selftest) return;
    request->engine->pending += change;
    if (request->options.client) request->options.client->pending += change;
}

void elk_dispatch_enqueue(elk_request *request, int64_t now_ns)
{
    elk_package *package = request->package;
    const elk_package_settings *settings = &package->flow.settings;
    request->job.program = package->program;
    if (!request->job.transfer_timeout_ns)
        request->job.transfer_timeout_ns = settings->transfer_timeout_ns;
    if (!request->job.execution_timeout_ns)
        request->job.execution_timeout_ns = settings->execution_timeout_ns;
    request->ticket.impatient = request->job.flags & ELK_REQUEST_IN_TURN ||
                                settings->latency_tolerance_ns || settings->period_ns ||
                                request->job.deadline_ns - now_ns < PATIENT_TIMEOUT_NS;
    request->timing.submitted_ns = now_ns;
    elk_scheduler_enqueue(&request->engine->scheduler, &request->ticket);
    count_pending(request, 1);

    /* Until its callback has returned. */
    elk_request_retain(request);
    package->uses++;
}

void elk_dispatch_let_go(elk_request *request)
{
    elk_package_end_use(request->package);
    elk_request_release(request);
}

void elk_dispatch_finish(elk_request *request, elk_status outcome, int64_t now_ns)
{
    elk_engine *engine = request->engine;
    if (request->state == ELK_REQUEST_QUEUED)
        elk_scheduler_withdraw(&engine->scheduler, &request->ticket);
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
        elk_dispatch_let_go(request);
}

size_t elk_dispatch_cancel_queued(elk_package *package)
{
    size_t count = 0;
    for (elk_ticket *ticket; (ticket = elk_flow_oldest(&package->flow)); count++) {
        elk_request *request = ELK_CONTAINER(ticket, elk_request, ticket);
        elk_dispatch_finish(request, elk_request_explain(request, ELK_CANCELLED), elk_now_ns());
    }
    return count;
}

static elk_status hand_to_backend(elk_request *request)
{
    elk_backend *backend = request->engine->backend;
    if (request->change) ELK_TRY(elk_state_prepare(request));
    return request->runs_inline ? backend->ops->run_inline(backend, &request->job)
                                : backend->ops->start(backend, &request->job);
}

void elk_dispatch_start(elk_request *request, bool may_run_inline, int64_t now_ns)
{
    elk_engine *engine = request->engine;
    elk_status status = ELK_OK;
    if (now_ns >= request->job.deadline_ns)
        status = elk_request_explain(request, ELK_DEADLINE_EXCEEDED);
    else if (request->package->description->summary.stateful)
        status = elk_state_begin(request);
    if (status != ELK_OK) {
        elk_dispatch_finish(request, status, now_ns);
        return;
    }
    elk_scheduler_start(&engine->scheduler, &request->ticket, now_ns);
    elk_statistics_set_busy(&engine->statistics, true, now_ns);
    request->timing.started_ns = now_ns;
    request->state = ELK_REQUEST_ACTIVE;
    request->runs_inline = may_run_inline && engine->backend->ops->run_inline;

    /* One hold for the job, and one for this call, which may outlast it. */
    elk_request_retain(request);
    elk_request_retain(request);
    request->package->uses += 2;
    engine->dispatching = !request->runs_inline;
    elk_mutex_unlock(&engine->lock);

    status = hand_to_backend(request);
    if (status != ELK_OK) elk_job_complete(&request->job, status);

    elk_mutex_lock(&engine->lock);
    if (!request->runs_inline) engine->dispatching = false;
    elk_condition_broadcast(&engine->changed);
    elk_dispatch_let_go(request);
}

static bool needs_selftest(const elk_request *request)
{
    return request->engine->settings.selftest_policy == ELK_SELFTEST_EVERY_REQUEST &&
           !request->package->flow.settings.skip_selftest;
}

bool elk_dispatch_is_alone(const elk_request *request)
{
    const elk_engine *engine = request->engine;
    return engine->scheduler.queued == 1 && engine->scheduler.active == 0 && !engine->paused &&
           !engine->dispatching && !needs_selftest(request) &&
           elk_scheduler_next(&engine->scheduler) == &request->ticket;
}

/* The next request, if the backend has room for it. */
static elk_request *next_request(const elk_engine *engine)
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

static void start_what_can_start(elk_engine *engine)
{
    for (elk_request *request; (request = next_request(engine));) {
        elk_status verdict = ELK_OK;
        if (needs_selftest(request)) {
            if (!engine->has_verdict) {
                engine->test_wanted = true;
                elk_condition_signal(&engine->tester.wake);
                break;
            }
            engine->has_verdict = false;
            verdict = elk_error_restore(&engine->verdict);
        }
        if (verdict == ELK_OK)
            elk_dispatch_start(request, false, elk_now_ns());
        else
            elk_dispatch_finish(request, verdict, elk_now_ns());
    }
    engine->has_verdict = false;
}

void elk_dispatch_and_unlock(elk_engine *engine)
{
    /* The device gets its next job before any callback gets to run. */
    start_what_can_start(engine);
    if (!elk_list_empty(&engine->finished)) elk_callbacks_run(engine);
    elk_mutex_unlock(&engine->lock);
}

void elk_dispatch_abandon(elk_request *request, elk_status reason)
{
    elk_engine *engine = request->engine;
    if (elk_engine_lock(engine) != ELK_OK) return;
    elk_request *child = request->child;
    elk_request_retain(child);
    if (request->state != ELK_REQUEST_DONE && !request->abandoned) {
        const bool active = request->state == ELK_REQUEST_ACTIVE;
        request->abandoned = reason;
        elk_heap_remove(&engine->deadlines, &request->deadline_node);
        if (!request->pinned)
            elk_dispatch_finish(request, elk_request_explain(request, reason), elk_now_ns());
        if (active && engine->backend->ops->cancel) {
            request->package->uses++;
            elk_mutex_unlock(&engine->lock);
            engine->backend->ops->cancel(engine->backend, &request->job);
            elk_mutex_lock(&engine->lock);
            elk_package_end_use(request->package);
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
    if (elk_engine_lock(request->engine) != ELK_OK) return false;
    const bool queued = request->state == ELK_REQUEST_QUEUED;
    if (queued)
        elk_dispatch_finish(request, elk_request_explain(request, ELK_CANCELLED), elk_now_ns());
    elk_dispatch_and_unlock(request->engine);
    return queued;
}

elk_status elk_dispatch_pause(elk_engine *engine)
{
    elk_wait wait = elk_wait_begin(&engine->changed, &engine->lock, ELK_FOREVER);
    elk_status status = ELK_OK;
    while (status == ELK_OK && engine->paused) status = elk_wait_step(&wait);
    if (status != ELK_OK) {
        elk_mutex_unlock(&engine->lock);
        return status;
    }
    engine->paused = true;
    while (status == ELK_OK && (engine->scheduler.active || engine->dispatching))
        status = elk_wait_step(&wait);
    if (status != ELK_OK) elk_dispatch_resume_and_unlock(engine);
    return status;
}

void elk_dispatch_resume_and_unlock(elk_engine *engine)
{
    engine->paused = false;
    elk_condition_broadcast(&engine->changed);
    elk_dispatch_and_unlock(engine);
}
