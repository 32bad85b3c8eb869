/* Opening a device handle, and its fixed properties. */
#include "runtime/handles/device.h"

#include "base/thread_pool.h"
#include "runtime/handles/manager.h"
#include "runtime/handles/sized.h"
#include "runtime/handles/uri.h"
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
    elk_engine_add_listener(device->engine, &device->listener);
    return device;
}

/* On the device that was `found` or, if that is NULL, that `uri` means. */
static elk_status open_handle(const char *uri, const elk_device_info *found,
                              const elk_open_options *options, elk_device **out_device)
{
    elk_device *device = malloc(sizeof *device);
    if (!device) return elk_out_of_memory();
    *device = (elk_device){.references = 1, .stage = ELK_STAGE_OPEN};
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
    *device =
        (elk_device){.references = 1, .engine = engine, .adopted = true, .stage = ELK_STAGE_OPEN};
    *out_device = init_handle(device);
    return ELK_OK;
}

elk_status elk_device_check_open(const elk_device *device)
{
    if (device->stage == ELK_STAGE_OPEN) return ELK_OK;
    return elk_fail(ELK_CLOSED, "this handle on %s is closed: open the device again",
                    device->engine->info.uri);
}

elk_status elk_device_enter(elk_device *device)
{
    ELK_TRY(elk_engine_check_process(device->engine));
    elk_mutex_lock(&device->engine->lock);
    const elk_status status = elk_device_check_open(device);
    if (status == ELK_OK) device->uses++;
    elk_mutex_unlock(&device->engine->lock);
    return status;
}

void elk_device_leave(elk_device *device)
{
    elk_mutex_lock(&device->engine->lock);
    if (--device->uses == 0) elk_condition_broadcast(&device->engine->changed);
    elk_mutex_unlock(&device->engine->lock);
}

void elk_device_retain(elk_device *device)
{
    if (device) elk_refcount_retain(&device->references);
}

const elk_device_info *elk_device_get_info(const elk_device *device)
{
    return &device->engine->info;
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
    if (elk_engine_is_inherited(device->engine)) return false;
    elk_mutex_lock(&device->engine->lock);
    const bool open = device->stage == ELK_STAGE_OPEN;
    elk_mutex_unlock(&device->engine->lock);
    return open;
}

elk_status elk_device_set_event_callback(elk_device *device, elk_event_callback callback,
                                         void *user_data)
{
    ELK_TRY(elk_engine_check_process(device->engine));
    elk_mutex_lock(&device->engine->listeners_lock);
    device->listener.callback = callback;
    device->listener.user_data = user_data;
    elk_mutex_unlock(&device->engine->listeners_lock);
    return ELK_OK;
}
