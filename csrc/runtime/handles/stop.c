/* The first half of a close: refusing new requests, and seeing the pending ones out. */
#include "runtime/handles/stop.h"

#include "runtime/handles/device.h"
#include "runtime/requests/dispatch.h"
#include "runtime/requests/waiting.h"

static bool covers(const elk_scope *stopping, const elk_package *package)
{
    return package == stopping->package || package->device == stopping->device;
}

/* The lock is held. */
static void refuse_requests(const elk_scope *stopping, bool cancel)
{
    if (stopping->device) stopping->device->open = false;
    ELK_FOR_EACH (link, &stopping->engine->packages) {
        elk_package *package = ELK_CONTAINER(link, elk_package, link);
        if (!covers(stopping, package)) continue;
        if (package->open) package->stopped_ns = elk_now_ns();
        package->open = false;
        if (cancel) elk_dispatch_cancel_queued(package);
    }
    elk_condition_broadcast(&stopping->engine->changed);
}

/* A self-test is the whole device's. */
static bool is_callers_request(const elk_scope *stopping, const elk_request *request)
{
    return covers(stopping, request->package) && !request->is_selftest;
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
static elk_request *next_to_abort(const elk_scope *stopping)
{
    elk_request *newest = NULL;
    elk_mutex_lock(&stopping->engine->lock);
    ELK_FOR_EACH (link, &stopping->engine->scheduler.started) {
        elk_request *request = ELK_CONTAINER(link, elk_request, ticket.link);
        if (is_callers_request(stopping, request) && !request->abandoned) newest = request;
    }
    elk_request_retain(newest);
    elk_mutex_unlock(&stopping->engine->lock);
    return newest;
}

static void abort_active(const elk_scope *stopping)
{
    for (elk_request *request; (request = next_to_abort(stopping));) {
        elk_request_abort(request);
        elk_request_release(request);
    }
}

/* The lock is held. */
static bool is_idle(const elk_scope *stopping)
{
    ELK_FOR_EACH (link, &stopping->engine->packages) {
        const elk_package *package = ELK_CONTAINER(link, elk_package, link);
        if (covers(stopping, package) && package->uses) return false;
    }
    return true;
}

static elk_status wait_until_idle(const elk_scope *stopping, int64_t timeout_ns)
{
    elk_engine *engine = stopping->engine;
    ELK_TRY(elk_check_may_wait("wait for a handle's requests"));
    elk_wait wait = elk_wait_begin(&engine->changed, &engine->lock, timeout_ns);
    elk_status status = ELK_OK;
    elk_mutex_lock(&engine->lock);
    while (status == ELK_OK && !is_idle(stopping)) status = elk_wait_step(&wait);
    elk_mutex_unlock(&engine->lock);
    return status;
}

elk_status elk_stop(const elk_scope *scope, elk_stop_mode mode)
{
    ELK_TRY(elk_engine_lock(scope->engine));
    elk_forbid_callbacks();
    refuse_requests(scope, mode != ELK_STOP_DRAIN);
    elk_dispatch_and_unlock(scope->engine);
    if (mode == ELK_STOP_ABORT) abort_active(scope);
    elk_allow_callbacks();
    return ELK_OK;
}

static elk_status stop(const elk_scope *stopping, elk_stop_mode mode, int64_t timeout_ns)
{
    if ((unsigned)mode > ELK_STOP_ABORT)
        return elk_fail(ELK_INVALID_ARGUMENT, "%d is not an elk_stop_mode", mode);
    ELK_TRY(elk_stop(stopping, mode));
    return timeout_ns > 0 ? wait_until_idle(stopping, timeout_ns) : ELK_OK;
}

elk_status elk_device_stop(elk_device *device, elk_stop_mode mode, int64_t timeout_ns)
{
    return stop(&(elk_scope){.engine = device->engine, .device = device}, mode, timeout_ns);
}

elk_status elk_package_stop(elk_package *package, elk_stop_mode mode, int64_t timeout_ns)
{
    return stop(&(elk_scope){.engine = package->engine, .package = package}, mode, timeout_ns);
}
