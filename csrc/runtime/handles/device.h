/* The inside of a device handle. */
#ifndef ELK_RUNTIME_HANDLES_DEVICE_H
#define ELK_RUNTIME_HANDLES_DEVICE_H

#include "runtime/health/events.h"

struct elk_device {
    elk_refcount references;
    elk_engine *engine;
    elk_listener listener;
    bool adopted; /* the manager does not know it, and this is its only handle */

    elk_stage stage ELK_GUARDED_BY(engine->lock);
    size_t uses ELK_GUARDED_BY(engine->lock); /* calls into the backend on this handle's behalf */
};

/* As elk_device_open(), for a device that elk_uri_find() has visited, and with checked options.
 * Unlike its URI, `info` goes on meaning that device while others come and go. */
elk_status elk_device_open_found(const elk_device_info *info, const elk_open_options *options,
                                 elk_device **out_device);

/* A handle on a device that no URI names. It takes `backend` over if it succeeds. */
elk_status elk_device_adopt(const elk_device_info *info, elk_backend *backend,
                            elk_device **out_device);

/* Bracket a call into the backend, which a close then waits for. ELK_CLOSED once closed. */
elk_status elk_device_enter(elk_device *device) ELK_EXCLUDES(device->engine->lock);
void elk_device_leave(elk_device *device) ELK_EXCLUDES(device->engine->lock);

/* ELK_CLOSED unless the handle is open. */
elk_status elk_device_check_open(const elk_device *device) ELK_REQUIRES(device->engine->lock);

#endif
