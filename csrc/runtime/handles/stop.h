/* The first half of a close: refusing new requests, and giving up the pending ones. */
#ifndef ELK_RUNTIME_HANDLES_STOP_H
#define ELK_RUNTIME_HANDLES_STOP_H

#include "runtime/handles/package.h"

/* What is being stopped or closed: one package, all of one handle's or, with neither, nothing. It
 * names a package by its id, so that it may outlive the package. */
typedef struct elk_scope {
    elk_engine *engine;
    elk_device *device;
    uint64_t package_id;
} elk_scope;

static inline bool elk_scope_covers(const elk_scope *scope, const elk_package *package)
{
    return package->id == scope->package_id || package->device == scope->device;
}

/* As elk_package_stop(), without waiting. The engine is not inherited. */
void elk_stop(const elk_scope *scope, elk_stop_mode mode) ELK_EXCLUDES(scope->engine->lock);

/* Whether a caller's request has started and is not complete. */
bool elk_scope_has_active_request(const elk_scope *scope) ELK_REQUIRES(scope->engine->lock);

#endif
