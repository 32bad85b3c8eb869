/* The first half of a close: refusing new requests, and giving up or waiting for the pending ones.
 */
#include "runtime/handles/stop.h"

#include "runtime/handles/device.h"
#include "runtime/requests/dispatch.h"
#include "runtime/requests/waiting.h"

static void refuse_requests(const elk_scope *scope, bool cancel) ELK_REQUIRES(scope->engine->lock)
{
    elk_device *device = scope->device;
    if (device) {
        elk_engine_assume_same(scope->engine, device->engine);
        if (device->stage == ELK_STAGE_OPEN) device->stage = ELK_STAGE_STOPPED;
    }
    ELK_FOR_EACH (link, &scope->engine->packages) {
        elk_package *package = elk_package_at(link);
        if (!elk_scope_covers(scope, package)) continue;
        elk_engine_assume_same(scope->engine, package->engine);
        if (package->stage == ELK_STAGE_OPEN) {
            package->stage = ELK_STAGE_STOPPED;
            package->stopped_ns = elk_now_ns();
        }
        if (cancel) elk_dispatch_cancel_queued(package);
    }
    elk_condition_broadcast(&scope->engine->changed);
}

/* A self-test is the whole device's. */
static bool is_callers_request(const elk_scope *scope, const elk_request *request)
{
    return elk_scope_covers(scope, request->package) && !request->is_selftest;
}

bool elk_scope_has_active_request(const elk_scope *scope)
{
    ELK_FOR_EACH (link, &scope->engine->scheduler.started) {
        const elk_request *request = ELK_CONTAINER(link, elk_request, ticket.link);
        if (is_callers_request(scope, request) && request->state != ELK_REQUEST_DONE) return true;
    }
    return false;
}

/* An active request that has not been given up, with a reference; or NULL. */
static elk_request *next_to_abort(const elk_scope *scope)
{
    elk_request *newest = NULL;
    elk_mutex_lock(&scope->engine->lock);
    ELK_FOR_EACH (link, &scope->engine->scheduler.started) {
        elk_request *request = ELK_CONTAINER(link, elk_request, ticket.link);
        if (is_callers_request(scope, request) && !request->abandoned) newest = request;
    }
    elk_request_retain(newest);
    elk_mutex_unlock(&scope->engine->lock);
    return newest;
}

static void abort_active(const elk_scope *scope)
{
    for (elk_request *request; (request = next_to_abort(scope));) {
        elk_request_abort(request);
        elk_request_release(request);
    }
}

static bool is_idle(const elk_scope *scope) ELK_REQUIRES(scope->engine->lock)
{
    ELK_FOR_EACH (link, &scope->engine->packages) {
        const elk_package *package = elk_package_at(link);
        elk_engine_assume_same(scope->engine, package->engine);
        if (elk_scope_covers(scope, package) && package->uses) return false;
    }
    return true;
}

static elk_status wait_until_idle(const elk_scope *scope, int64_t timeout_ns)
{
    elk_engine *engine = scope->engine;
    ELK_TRY(elk_check_may_wait("wait for a handle's requests"));
    elk_wait wait = elk_wait_begin(timeout_ns);
    elk_status status = ELK_OK;
    elk_mutex_lock(&engine->lock);
    while (status == ELK_OK && !is_idle(scope))
        status = elk_wait_step(&wait, &engine->changed, &engine->lock);
    elk_mutex_unlock(&engine->lock);
    return status;
}

void elk_stop(const elk_scope *scope, elk_stop_mode mode)
{
    elk_mutex_lock(&scope->engine->lock);
    elk_forbid_callbacks();
    refuse_requests(scope, mode != ELK_STOP_DRAIN);
    elk_dispatch_and_unlock(scope->engine);
    if (mode == ELK_STOP_ABORT) abort_active(scope);
    elk_allow_callbacks();
}

static elk_status stop(const elk_scope *scope, elk_stop_mode mode, int64_t timeout_ns)
{
    if ((unsigned)mode > ELK_STOP_ABORT)
        return elk_fail(ELK_INVALID_ARGUMENT, "%d is not an elk_stop_mode", mode);
    ELK_TRY(elk_engine_check_process(scope->engine));
    elk_stop(scope, mode);
    return timeout_ns > 0 ? wait_until_idle(scope, timeout_ns) : ELK_OK;
}

elk_status elk_device_stop(elk_device *device, elk_stop_mode mode, int64_t timeout_ns)
{
    return stop(&(elk_scope){.engine = device->engine, .device = device}, mode, timeout_ns);
}

elk_status elk_package_stop(elk_package *package, elk_stop_mode mode, int64_t timeout_ns)
{
    return stop(&(elk_scope){.engine = package->engine, .package_id = package->id}, mode,
                timeout_ns);
}

elk_status elk_device_cancel_all(elk_device *device, size_t *out_count)
{
    elk_engine *engine = device->engine;
    ELK_TRY(elk_engine_check_process(engine));
    elk_mutex_lock(&engine->lock);
    size_t count = 0;
    ELK_FOR_EACH (link, &engine->packages) {
        elk_package *package = elk_package_at(link);
        elk_engine_assume_same(engine, package->engine);
        if (package->device == device) count += elk_dispatch_cancel_queued(package);
    }
    elk_dispatch_and_unlock(engine);
    if (out_count) *out_count = count;
    return ELK_OK;
}
