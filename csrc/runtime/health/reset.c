/* Resetting a device, with its queue paused. */
#include "runtime/handles/device.h"
#include "runtime/requests/dispatch.h"
#include "runtime/requests/waiting.h"

static elk_status reset(elk_engine *engine)
{
    elk_mutex_lock(&engine->lock);
    elk_status status = elk_dispatch_pause(engine);
    if (status == ELK_OK) {
        elk_mutex_unlock(&engine->lock);
        status = engine->backend->ops->reset(engine->backend);
        elk_mutex_lock(&engine->lock);
        engine->scheduler.resident_token = 0;
        elk_dispatch_resume(engine);
    }
    return elk_dispatch_and_return(engine, status);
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
