/* Closing and releasing packages and device handles. A close runs on a thread of its own, so that
 * its caller can stop waiting for it. */
#include <errno.h>

#include "base/background.h"
#include "base/log.h"
#include "runtime/handles/device.h"
#include "runtime/handles/manager.h"
#include "runtime/handles/unload.h"
#include "runtime/requests/callbacks.h"
#include "runtime/requests/waiting.h"

/* One close. It stops `scope`, and then has `finish` called once. */
typedef struct closer {
    elk_scope scope;
    void (*finish)(const struct closer *self);
    void *handle; /* the package or device that `finish` is to free, if any */
} closer;

static elk_status run_closer(void *argument)
{
    const closer *self = argument;
    elk_set_interrupt_check(NULL, NULL); /* it goes on to the end, even if nobody waits */
    self->finish(self);
    return ELK_OK;
}

static void free_closer(void *argument)
{
    closer *self = argument;
    elk_engine_release(self->scope.engine);
    free(self);
}

/* A copy of `wanted` that is running, or NULL if there is no memory or no thread. */
static closer *start_closer(const closer *wanted, elk_background **out_call)
{
    closer *self = malloc(sizeof *self);
    if (!self) return NULL;
    *self = *wanted;
    elk_engine_retain(self->scope.engine);
    if (elk_background_start("elk-close", run_closer, free_closer, self, out_call) == ELK_OK)
        return self;
    free_closer(self);
    return NULL;
}

/* Fails if the thread is interrupted, or if a completion callback is stuck. */
static elk_status wait_for_closer(elk_engine *engine, elk_background *call)
{
    for (;;) {
        const elk_status status = elk_background_wait(call, elk_deadline_in(ELK_INTERRUPT_POLL_NS));
        if (status != ELK_DEADLINE_EXCEEDED) return status;
        ELK_TRY(elk_check_interrupt());
        ELK_TRY(elk_callbacks_check_progress(engine));
    }
}

/* The caller of a close may free its requests' buffers next, so they must be complete. That takes
 * no longer than a job's pin, unless a callback is stuck under it. */
static void abort_requests(const elk_scope *scope)
{
    elk_engine *engine = scope->engine;
    elk_stop(scope, ELK_STOP_ABORT);
    const int64_t deadline_ns = elk_deadline_in(ELK_STUCK_CALLBACK_NS);
    elk_mutex_lock(&engine->lock);
    while (elk_scope_has_active_request(scope) &&
           elk_condition_wait_until(&engine->changed, &engine->lock, deadline_ns)) {
    }
    elk_mutex_unlock(&engine->lock);
}

/* As elk_package_close() describes. */
static elk_status close_scope(const closer *wanted, bool cancel)
{
    elk_stop(&wanted->scope, cancel ? ELK_STOP_CANCEL : ELK_STOP_DRAIN);
    elk_background *call;
    closer *self = start_closer(wanted, &call);
    if (!self) {
        if (elk_may_wait())
            wanted->finish(wanted);
        else
            elk_log(ELK_LOG_ERROR, "a handle closed in a callback stays open: there is no memory "
                                   "or no thread to close it");
        return ELK_OK;
    }
    if (!elk_may_wait()) {
        elk_background_abandon(call, 0);
        return ELK_OK;
    }
    elk_error result;
    elk_error_save(&result, wait_for_closer(wanted->scope.engine, call));
    if (result.status == ELK_OK) {
        (void)elk_background_finish(call);
        free_closer(self);
    } else {
        abort_requests(&wanted->scope);
        elk_background_abandon(call, 0);
    }
    return elk_error_restore(&result);
}

/* The same for a last release, which has no status and leaves the last error and errno alone. */
static void close_on_release(const closer *wanted)
{
    const int error_number = errno;
    elk_error earlier;
    elk_error_save(&earlier, ELK_INTERNAL); /* any failure, so that the message is kept */
    if (close_scope(wanted, false) == ELK_DEADLINE_EXCEEDED)
        elk_log(ELK_LOG_WARNING, "%s", elk_last_error());
    elk_error_restore(&earlier);
    errno = error_number;
}

/* ---- Packages ---- */

static bool is_package_closed(const elk_package *package)
{
    elk_mutex_lock(&package->engine->lock);
    const bool closed = package->stage == ELK_STAGE_CLOSED;
    elk_mutex_unlock(&package->engine->lock);
    return closed;
}

static void free_package(elk_package *package)
{
    elk_device *device = package->device;
    elk_state_history_release(package->history);
    elk_description_free(package->description);
    free(package);
    elk_device_release(device);
}

static void finish_package(const closer *self)
{
    elk_mutex_lock(&self->scope.engine->lock);
    elk_unload(&self->scope);
    elk_mutex_unlock(&self->scope.engine->lock);
    if (self->handle) free_package(self->handle);
}

elk_status elk_package_close(elk_package *package, bool cancel)
{
    if (elk_engine_is_inherited(package->engine) || is_package_closed(package)) return ELK_OK;
    const elk_scope scope = {.engine = package->engine, .package_id = package->id};
    return close_scope(&(closer){scope, finish_package, NULL}, cancel);
}

void elk_package_release(elk_package *package)
{
    if (!package || !elk_refcount_release(&package->references)) return;
    if (elk_engine_is_inherited(package->engine)) return;
    const elk_scope scope = {.engine = package->engine, .package_id = package->id};
    if (is_package_closed(package))
        free_package(package);
    else
        close_on_release(&(closer){scope, finish_package, package});
}

/* ---- Device handles ---- */

static bool is_device_closed(const elk_device *device)
{
    elk_mutex_lock(&device->engine->lock);
    const bool closed = device->stage == ELK_STAGE_CLOSED;
    elk_mutex_unlock(&device->engine->lock);
    return closed;
}

/* Waits for the handle's work, unloads its packages and gives up its share of the device. */
static void close_device(elk_device *device)
{
    elk_engine *engine = device->engine;
    elk_mutex_lock(&engine->lock);
    while (device->stage == ELK_STAGE_CLOSING) elk_condition_wait(&engine->changed, &engine->lock);
    if (device->stage != ELK_STAGE_CLOSED) {
        device->stage = ELK_STAGE_CLOSING;
        while (device->uses) elk_condition_wait(&engine->changed, &engine->lock);
        const elk_scope scope = {.engine = engine, .device = device};
        elk_engine_assume_same(engine, scope.engine);
        elk_unload(&scope);
        elk_mutex_unlock(&engine->lock);

        elk_engine_remove_listener(engine, &device->listener);
        if (device->adopted)
            elk_engine_close(engine);
        else
            elk_manager_relinquish(engine);

        elk_mutex_lock(&engine->lock);
        device->stage = ELK_STAGE_CLOSED;
        elk_condition_broadcast(&engine->changed);
    }
    elk_mutex_unlock(&engine->lock);
}

static void free_device(elk_device *device)
{
    elk_engine_release(device->engine);
    free(device);
}

static void close_and_release_device(const closer *self)
{
    close_device(self->scope.device);
    elk_device_release(self->scope.device);
}

static void close_and_free_device(const closer *self)
{
    close_device(self->handle);
    free_device(self->handle);
}

elk_status elk_device_close(elk_device *device, bool cancel)
{
    if (elk_engine_is_inherited(device->engine) || is_device_closed(device)) return ELK_OK;
    elk_device_retain(device);
    const elk_scope scope = {.engine = device->engine, .device = device};
    return close_scope(&(closer){scope, close_and_release_device, NULL}, cancel);
}

void elk_device_release(elk_device *device)
{
    if (!device || !elk_refcount_release(&device->references)) return;
    if (elk_engine_is_inherited(device->engine)) return;
    /* Each package holds a reference, so there is none left to stop. */
    const elk_scope nothing = {.engine = device->engine};
    if (is_device_closed(device))
        free_device(device);
    else
        close_on_release(&(closer){nothing, close_and_free_device, device});
}
