/* The devices that this process holds, and who may share them. */
#ifndef ELK_RUNTIME_MANAGER_H
#define ELK_RUNTIME_MANAGER_H

#include "runtime/engine.h"

/* Opens the device, or shares it if it is open and the options allow. A slow open holds up only
 * those who want the same device. */
elk_status elk_manager_acquire(const elk_driver *driver, const elk_device_info *info,
                               const elk_open_options *options, elk_engine **out_engine);

/* Undoes one acquisition, and closes the device after the last. The caller's reference to `engine`
 * remains. */
void elk_manager_relinquish(elk_engine *engine);

#endif
