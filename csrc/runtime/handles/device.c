/* Device handles. */
#include "runtime/handles/device.h"

#include <math.h>

#include "base/thread_pool.h"
#include "runtime/handles/closing.h"
#include "runtime/handles/manager.h"
#include "runtime/handles/sized.h"
#include "runtime/handles/uri.h"
#include "runtime/health/selftest.h"
#include "runtime/requests/dispatch.h"
#include "runtime/requests/waiting.h"

const char *elk_version(void)
{
    return ELK_VERSION;
}

static elk_status check_options(const elk_open_options *options)
{
    if (options->max_pending) ELK_TRY(elk_check_max_pending(options->max_pending));
    if (options->threads < 0 || options->threads > ELK_MAX_THREADS)
        return elk_fail(ELK_INVALID_ARGUMENT, "threads is %d, and must be from 1 to %d",
                        options->threads, ELK_MAX_THREADS);
    if (options->read_queue < 0)
        return elk_fail(ELK_INVALID_ARGUMENT, "read_queue is %d, and must be positive",
                        options->read_queue);
    if ((unsigned)options->performance > ELK_PERFORMANCE_MAX)
        return elk_fail(ELK_INVALID_ARGUMENT, "%d is not an elk_performance", options->performance);
    return ELK_OK;
}

static elk_device *init_handle(elk_device *device)
{
    elk_mutex_init(&device->closing);
    elk_engine_add_listener(device->engine, &device->listener);
    return device;
}

/* On the device that was `found` or, if that is NULL, that `uri` means. */
static elk_status open_handle(const char *uri, const elk_device_info *found,
                              const elk_open_options *options, elk_device **out_device)
{
    elk_device *device = malloc(sizeof *device);
    if (!device) return elk_out_of_memory();
    *device = (elk_device){.references = 1, .open = true};
    const elk_status status =
        found ? elk_manager_acquire(elk_uri_driver(found), found, options, &device->engine)
              : elk_uri_acquire(uri, options, &device->engine);
    if (status != ELK_OK) {
        free(device);
        return status;
    }
    *out_device = init_handle(device);
    return ELK_OK;
}

elk_status elk_device_open(const char *uri, const elk_open_options *options,
                           elk_device **out_device)
{
    elk_open_options wanted;
    ELK_TRY(ELK_READ_SIZED(elk_open_options, &wanted, options));
    ELK_TRY(check_options(&wanted));
    ELK_TRY(elk_check_may_wait("open a device"));
    return open_handle(uri, NULL, &wanted, out_device);
}

elk_status elk_device_open_found(const elk_device_info *info, const elk_open_options *options,
                                 elk_device **out_device)
{
    return open_handle(NULL, info, options, out_device);
}

elk_status elk_device_adopt(const elk_device_info *info, elk_backend *backend,
                            elk_device **out_device)
{
    elk_device *device = malloc(sizeof *device);
    elk_engine *engine = device ? elk_engine_create(info) : NULL;
    if (!engine) {
        free(device);
        return elk_out_of_memory();
    }
    elk_engine_install(engine, backend, 0);
    *device = (elk_device){.references = 1, .engine = engine, .adopted = true, .open = true};
    *out_device = init_handle(device);
    return ELK_OK;
}

elk_status elk_device_lock(elk_device *device)
{
    ELK_TRY(elk_engine_lock(device->engine));
    if (device->open) return ELK_OK;
    elk_mutex_unlock(&device->engine->lock);
    return elk_fail(ELK_CLOSED, "this handle on %s is closed: open the device again",
                    device->engine->info.uri);
}

elk_status elk_device_enter(elk_device *device)
{
    ELK_TRY(elk_device_lock(device));
    device->calls++;
    elk_mutex_unlock(&device->engine->lock);
    return ELK_OK;
}

void elk_device_leave(elk_device *device)
{
    elk_mutex_lock(&device->engine->lock);
    if (--device->calls == 0) elk_condition_broadcast(&device->engine->changed);
    elk_mutex_unlock(&device->engine->lock);
}

/* The handle's package after `package`, or its first for NULL. The engine's lock is held. */
static elk_package *next_package(const elk_device *device, const elk_package *package)
{
    const elk_link *head = &device->engine->packages;
    for (elk_link *link = package ? package->link.next : head->next; link != head;
         link = link->next)
        if (ELK_CONTAINER(link, elk_package, link)->device == device)
            return ELK_CONTAINER(link, elk_package, link);
    return NULL;
}

/* Waits for the handle's work, unloads its packages and gives up its share of the device. */
static void finish_closing(elk_device *device)
{
    elk_engine *engine = device->engine;
    elk_mutex_lock(&device->closing);
    elk_mutex_lock(&engine->lock);
    while (device->calls) elk_condition_wait(&engine->changed, &engine->lock);
    for (elk_package *package; (package = next_package(device, NULL));) {
        elk_package_reference(package);
        elk_mutex_unlock(&engine->lock);
        elk_package_unload(package);
        elk_package_unreference(package);
        elk_mutex_lock(&engine->lock);
    }
    elk_mutex_unlock(&engine->lock);

    if (!device->released_engine) {
        elk_engine_remove_listener(engine, &device->listener);
        if (device->adopted)
            elk_engine_close(engine);
        else
            elk_manager_relinquish(engine);
        device->released_engine = true;
    }
    elk_mutex_unlock(&device->closing);
}

static void *finish_closing_and_release(void *device)
{
    finish_closing(device);
    elk_device_release(device);
    return NULL;
}

elk_status elk_device_close(elk_device *device, bool cancel)
{
    if (elk_engine_is_inherited(device->engine) || device->released_engine) return ELK_OK;
    elk_device_retain(device);
    return elk_close(&(elk_scope){.engine = device->engine, .device = device}, cancel,
                     finish_closing_and_release, device);
}

void elk_device_retain(elk_device *device)
{
    if (device) elk_refcount_retain(&device->references);
}

static void *destroy(void *argument)
{
    elk_device *device = argument;
    finish_closing(device);
    elk_engine_release(device->engine);
    elk_mutex_destroy(&device->closing);
    free(device);
    return NULL;
}

void elk_device_release(elk_device *device)
{
    if (!device || !elk_refcount_release(&device->references)) return;
    if (elk_engine_is_inherited(device->engine)) return;
    /* Each package holds a reference, so there is none left to stop. */
    if (device->released_engine)
        destroy(device);
    else
        elk_close_on_release(&(elk_scope){.engine = device->engine}, destroy, device);
}

const elk_device_info *elk_device_get_info(const elk_device *device)
{
    return &device->engine->info;
}

elk_status elk_device_list_members(elk_device *device, elk_device_visitor visit, void *user_data)
{
    ELK_TRY(elk_device_enter(device));
    elk_backend *backend = device->engine->backend;
    elk_status status = ELK_OK;
    if (backend->ops->list_members)
        status = backend->ops->list_members(backend, visit, user_data);
    else
        visit(user_data, &device->engine->info);
    elk_device_leave(device);
    return status;
}

elk_status elk_device_list_served_names(elk_device *device, elk_name_visitor visit, void *user_data)
{
    ELK_TRY(elk_engine_require(device->engine, ELK_CAN_LOAD_BY_NAME, "served names"));
    ELK_TRY(elk_device_enter(device));
    elk_backend *backend = device->engine->backend;
    const elk_status status = backend->ops->list_served_names(backend, visit, user_data);
    elk_device_leave(device);
    return status;
}

uint32_t elk_device_capabilities(const elk_device *device)
{
    return device->engine->capabilities;
}

int32_t elk_device_capacity(const elk_device *device)
{
    return device->engine->capacity;
}

bool elk_device_is_open(const elk_device *device)
{
    if (elk_engine_lock(device->engine) != ELK_OK) return false;
    const bool open = device->open;
    elk_mutex_unlock(&device->engine->lock);
    return open;
}

bool elk_device_is_healthy(const elk_device *device)
{
    elk_engine *engine = device->engine;
    if (elk_engine_lock(engine) != ELK_OK) return false;
    bool healthy = device->open && !engine->faulted && !engine->failed_selftest;
    if (healthy && engine->backend->ops->is_healthy)
        healthy = engine->backend->ops->is_healthy(engine->backend);
    elk_mutex_unlock(&engine->lock);
    return healthy;
}

/* Fails for a package whose last handle is being released. */
static bool try_retain(elk_package *package)
{
    int handles = package->handles;
    while (handles && !atomic_compare_exchange_weak(&package->handles, &handles, handles + 1)) {
    }
    return handles > 0;
}

elk_status elk_device_list_packages(elk_device *device,
                                    void (*visit)(void *user_data, elk_package *package),
                                    void *user_data)
{
    ELK_TRY(elk_engine_lock(device->engine));
    size_t capacity = 1, count = 0;
    for (elk_package *package = NULL; (package = next_package(device, package));) capacity++;
    elk_package **packages = calloc(capacity, sizeof(elk_package *));
    for (elk_package *package = NULL; (package = next_package(device, package));)
        if (packages && count < capacity && package->open && try_retain(package))
            packages[count++] = package;
    elk_mutex_unlock(&device->engine->lock);
    if (!packages) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        visit(user_data, packages[i]);
        elk_package_release(packages[i]);
    }
    free(packages);
    return ELK_OK;
}

elk_status elk_device_cancel_all(elk_device *device, size_t *out_count)
{
    ELK_TRY(elk_engine_lock(device->engine));
    size_t count = 0;
    for (elk_package *package = NULL; (package = next_package(device, package));)
        count += elk_dispatch_cancel_queued(package);
    elk_dispatch_and_unlock(device->engine);
    if (out_count) *out_count = count;
    return ELK_OK;
}

static elk_status reset(elk_engine *engine)
{
    elk_mutex_lock(&engine->lock);
    ELK_TRY(elk_dispatch_pause(engine));
    elk_mutex_unlock(&engine->lock);
    elk_error result;
    elk_error_save(&result, engine->backend->ops->reset(engine->backend));
    elk_mutex_lock(&engine->lock);
    engine->scheduler.resident_token = 0;
    elk_dispatch_resume_and_unlock(engine);
    return elk_error_restore(&result);
}

elk_status elk_device_reset(elk_device *device)
{
    ELK_TRY(elk_engine_require(device->engine, ELK_CAN_RESET, "resets"));
    ELK_TRY(elk_check_may_wait("reset a device"));
    ELK_TRY(elk_device_enter(device));
    const elk_status status = reset(device->engine);
    elk_device_leave(device);
    return status;
}

elk_status elk_device_get_settings(elk_device *device, elk_device_settings *out_settings)
{
    ELK_TRY(elk_engine_lock(device->engine));
    const elk_device_settings settings = device->engine->settings;
    elk_mutex_unlock(&device->engine->lock);
    return ELK_WRITE_SIZED(elk_device_settings, &settings, out_settings);
}

static elk_status check_settings(const elk_engine *engine, const elk_device_settings *settings)
{
    ELK_TRY(elk_check_max_pending(settings->max_pending));
    if (settings->realtime) ELK_TRY(elk_engine_require(engine, ELK_CAN_REALTIME, "real-time mode"));
    if ((unsigned)settings->selftest_policy > ELK_SELFTEST_AT_INTERVAL)
        return elk_fail(ELK_INVALID_ARGUMENT, "%d is not an elk_selftest_policy",
                        settings->selftest_policy);
    if (settings->selftest_policy == ELK_SELFTEST_AT_INTERVAL &&
        settings->selftest_interval_ns < ELK_MILLISECOND)
        return elk_fail(ELK_INVALID_ARGUMENT, "the self-test interval must be 1 ms or more");
    if (!isfinite(settings->clock_hz) || settings->clock_hz < 0 || !isfinite(settings->bandwidth) ||
        settings->bandwidth < 0)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "clock_hz is %g and bandwidth is %g: each must be a positive number",
                        settings->clock_hz, settings->bandwidth);
    return ELK_OK;
}

static void pass_on_rates(elk_device *device, elk_rates old, elk_rates new)
{
    if (elk_device_enter(device) != ELK_OK) return;
    elk_backend *backend = device->engine->backend;
    if (backend->ops->assume_rates)
        backend->ops->assume_rates(backend, new.clock_hz != old.clock_hz ? new.clock_hz : 0,
                                   new.bandwidth != old.bandwidth ? new.bandwidth : 0);
    elk_device_leave(device);
}

elk_status elk_device_set_settings(elk_device *device, const elk_device_settings *settings)
{
    elk_engine *engine = device->engine;
    elk_device_settings wanted;
    ELK_TRY(ELK_READ_SIZED(elk_device_settings, &wanted, settings));
    ELK_TRY(check_settings(engine, &wanted));
    ELK_TRY(elk_device_lock(device));
    const elk_status status = elk_selftest_prepare(engine, wanted.selftest_policy);
    if (status != ELK_OK) {
        elk_mutex_unlock(&engine->lock);
        return status;
    }
    engine->settings = wanted;
    const elk_rates old = engine->scheduler.rates, new = {wanted.clock_hz, wanted.bandwidth};
    engine->scheduler.rates = new;
    elk_condition_broadcast(&engine->changed);
    elk_dispatch_and_unlock(engine);
    pass_on_rates(device, old, new);
    return ELK_OK;
}

elk_status elk_device_get_stats(elk_device *device, elk_device_stats *out_stats)
{
    elk_engine *engine = device->engine;
    elk_device_stats stats = {.size = sizeof stats, .celsius = NAN};
    ELK_TRY(elk_device_enter(device));
    elk_mutex_lock(&engine->lock);
    elk_statistics_read(&engine->statistics, elk_now_ns(), &stats);
    stats.queued = engine->scheduler.queued;
    stats.active = engine->scheduler.active;
    elk_mutex_unlock(&engine->lock);
    if (engine->backend->ops->read_stats) engine->backend->ops->read_stats(engine->backend, &stats);
    elk_device_leave(device);
    return ELK_WRITE_SIZED(elk_device_stats, &stats, out_stats);
}

elk_status elk_device_list_member_stats(elk_device *device, elk_member_visitor visit,
                                        void *user_data)
{
    ELK_TRY(elk_device_enter(device));
    elk_backend *backend = device->engine->backend;
    elk_status status = ELK_OK;
    if (backend->ops->list_member_stats)
        status = backend->ops->list_member_stats(backend, visit, user_data);
    elk_device_leave(device);
    return status;
}

elk_status elk_device_set_event_callback(elk_device *device, elk_event_callback callback,
                                         void *user_data)
{
    ELK_TRY(elk_engine_lock(device->engine));
    elk_mutex_unlock(&device->engine->lock);
    elk_mutex_lock(&device->engine->notify_lock);
    device->listener.callback = callback;
    device->listener.user_data = user_data;
    elk_mutex_unlock(&device->engine->notify_lock);
    return ELK_OK;
}
