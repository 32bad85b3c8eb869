/* The devices that this process holds, and who may share them. */
#ifndef ELK_RUNTIME_HANDLES_MANAGER_H
#define ELK_RUNTIME_HANDLES_MANAGER_H

#include "runtime/handles/engine.h"

/* Whether the two are the same device. */
bool elk_is_same_device(const elk_device_info *a, const elk_device_info *b);

/* Whether each open of the device gets a backend of its own. */
bool elk_is_private(const elk_driver *driver, const elk_device_info *info);

/* Opens the device, or shares it if it is open and the options allow. A slow open holds up only
 * those who want the same device. */
elk_status elk_manager_acquire(const elk_driver *driver, const elk_device_info *info,
                               const elk_open_options *options, elk_engine **out_engine);

/* Undoes one acquisition, and closes the device after the last. The caller's reference to `engine`
 * remains. */
void elk_manager_relinquish(elk_engine *engine);

#endif
