/* The first half of a close: refusing new requests, and giving up the pending ones. */
#ifndef ELK_RUNTIME_HANDLES_STOP_H
#define ELK_RUNTIME_HANDLES_STOP_H

#include "runtime/handles/engine.h"

/* What is being stopped: one package, all of one handle's or, with neither, nothing. */
typedef struct elk_scope {
    elk_engine *engine;
    elk_device *device;
    const elk_package *package;
} elk_scope;

/* As elk_package_stop(), and without waiting. No lock is held. */
elk_status elk_stop(const elk_scope *scope, elk_stop_mode mode);

/* Whether a caller's request has started and is not complete. The lock is held. */
bool elk_scope_has_active_request(const elk_scope *scope);

#endif
