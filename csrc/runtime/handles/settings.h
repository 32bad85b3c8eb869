/* Telling a backend which execution preference its packages have. */
#ifndef ELK_RUNTIME_HANDLES_SETTINGS_H
#define ELK_RUNTIME_HANDLES_SETTINGS_H

#include "runtime/handles/device.h"

/* Tells the backend what the most demanding package prefers. */
void elk_apply_preferences(elk_engine *engine) ELK_REQUIRES(engine->lock);

/* Sets the preference of every package of an open handle. It runs no callbacks. */
void elk_device_prefer(elk_device *device, elk_preference preference)
    ELK_EXCLUDES(device->engine->lock);

#endif
