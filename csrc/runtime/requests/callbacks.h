/* Running completion callbacks, so that a slow one delays no deadline and no close for ever. */
#ifndef ELK_RUNTIME_REQUESTS_CALLBACKS_H
#define ELK_RUNTIME_REQUESTS_CALLBACKS_H

#include "runtime/handles/engine.h"

/* A callback that has run for this long is taken to be stuck. */
#define ELK_STUCK_CALLBACK_NS (10 * ELK_SECOND)

/* Runs the callbacks of the engine's `finished` requests, or leaves them to its callback thread if
 * this one may not run them. Drops the lock meanwhile. */
void elk_callbacks_run(elk_engine *engine) ELK_REQUIRES(engine->lock);

/* ELK_DEADLINE_EXCEEDED if a callback is stuck. */
elk_status elk_callbacks_check_progress(elk_engine *engine) ELK_EXCLUDES(engine->lock);

#endif
