/* Reporting a device's health and statistics. */
#include <math.h>

#include "runtime/handles/device.h"
#include "runtime/handles/sized.h"

bool elk_device_is_healthy(const elk_device *device)
{
    elk_engine *engine = device->engine;
    if (elk_engine_is_inherited(engine)) return false;
    elk_mutex_lock(&engine->lock);
    bool healthy = device->stage == ELK_STAGE_OPEN && !engine->faulted && !engine->failed_selftest;
    if (healthy && engine->backend->ops->is_healthy)
        healthy = engine->backend->ops->is_healthy(engine->backend);
    elk_mutex_unlock(&engine->lock);
    return healthy;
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
