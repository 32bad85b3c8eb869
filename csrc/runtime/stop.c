/* The first half of a close: refusing new requests, and seeing the pending ones out. */
#include "runtime/device.h"
#include "runtime/dispatch.h"
#include "runtime/waiting.h"

/* What is being stopped: one package, or else all of one handle's. */
typedef struct scope {
    elk_engine *engine;
    elk_device *device;
    const elk_package *package;
} scope;

static bool covers(const scope *stopping, const elk_package *package)
{
    return package == stopping->package || package->device == stopping->device;
}

/* The lock is held. */
static void refuse_requests(const scope *stopping, bool cancel)
{
    if (stopping->device) stopping->device->open = false;
    ELK_FOR_EACH (link, &stopping->engine->packages) {
        elk_package *package = ELK_CONTAINER(link, elk_package, link);
        if (!covers(stopping, package)) continue;
        package->open = false;
        if (cancel) elk_dispatch_cancel_queued(package);
    }
    pthread_cond_broadcast(&stopping->engine->changed);
}

/* An active request that has not been given up, with a reference; or NULL. A self-test is spared,
 * because its failure would be the whole device's. */
static elk_request *next_to_abort(const scope *stopping)
{
    elk_request *newest = NULL;
    pthread_mutex_lock(&stopping->engine->lock);
    ELK_FOR_EACH (link, &stopping->engine->scheduler.started) {
        elk_request *request = ELK_CONTAINER(link, elk_request, ticket.link);
        if (covers(stopping, request->package) && !request->abandoned && !request->is_selftest)
            newest = request;
    }
    elk_request_retain(newest);
    pthread_mutex_unlock(&stopping->engine->lock);
    return newest;
}

static void abort_active(const scope *stopping)
{
    for (elk_request *request; (request = next_to_abort(stopping));) {
        elk_request_abort(request);
        elk_request_release(request);
    }
}

/* The lock is held. */
static bool is_idle(const scope *stopping)
{
    ELK_FOR_EACH (link, &stopping->engine->packages) {
        const elk_package *package = ELK_CONTAINER(link, elk_package, link);
        if (covers(stopping, package) && package->uses) return false;
    }
    return true;
}

static elk_status wait_until_idle(const scope *stopping, int64_t timeout_ns)
{
    elk_engine *engine = stopping->engine;
    ELK_TRY(elk_check_may_wait("wait for a handle's requests"));
    const int64_t deadline_ns = elk_deadline_in(timeout_ns);
    pthread_mutex_lock(&engine->lock);
    while (!is_idle(stopping) && elk_condition_wait(&engine->changed, &engine->lock, deadline_ns)) {
    }
    const bool idle = is_idle(stopping);
    pthread_mutex_unlock(&engine->lock);
    return idle ? ELK_OK : elk_fail(ELK_DEADLINE_EXCEEDED, "requests are still pending");
}

static elk_status stop(const scope *stopping, elk_stop_mode mode, int64_t timeout_ns)
{
    if ((unsigned)mode > ELK_STOP_ABORT)
        return elk_fail(ELK_INVALID_ARGUMENT, "%d is not an elk_stop_mode", mode);
    ELK_TRY(elk_engine_lock(stopping->engine));
    refuse_requests(stopping, mode != ELK_STOP_DRAIN);
    elk_dispatch_and_unlock(stopping->engine);
    if (mode == ELK_STOP_ABORT) abort_active(stopping);
    return timeout_ns > 0 ? wait_until_idle(stopping, timeout_ns) : ELK_OK;
}

elk_status elk_device_stop(elk_device *device, elk_stop_mode mode, int64_t timeout_ns)
{
    return stop(&(scope){.engine = device->engine, .device = device}, mode, timeout_ns);
}

elk_status elk_package_stop(elk_package *package, elk_stop_mode mode, int64_t timeout_ns)
{
    return stop(&(scope){.engine = package->engine, .package = package}, mode, timeout_ns);
}
