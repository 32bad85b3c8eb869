/* The second half of a close: waiting for the pending requests, and unloading the model. */
#ifndef ELK_RUNTIME_HANDLES_UNLOAD_H
#define ELK_RUNTIME_HANDLES_UNLOAD_H

#include "runtime/handles/stop.h"

/* Returns once every package in `scope`, which has been stopped, is closed, whichever thread does
 * it. Drops the lock meanwhile. */
void elk_unload(const elk_scope *scope) ELK_REQUIRES(scope->engine->lock);

#endif
