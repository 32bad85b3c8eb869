/* Passing a device's events to its handles, and to the pools and pipelines that it is part of. */
#ifndef ELK_RUNTIME_HEALTH_EVENTS_H
#define ELK_RUNTIME_HEALTH_EVENTS_H

#include "runtime/handles/engine.h"

/* Its fields are guarded by the `listeners_lock` of the engine that it has been added to. */
typedef struct elk_listener {
    elk_link link;
    elk_event_callback callback; /* may be NULL */
    void *user_data;
} elk_listener;

/* A listener is not called again once it has been removed. */
void elk_engine_add_listener(elk_engine *engine, elk_listener *listener) ELK_EXCLUDES(engine->lock);
void elk_engine_remove_listener(elk_engine *engine, elk_listener *listener)
    ELK_EXCLUDES(engine->lock);

/* Whether the backend has reported a fault, and not yet its recovery. */
bool elk_engine_is_faulted(elk_engine *engine) ELK_EXCLUDES(engine->lock);

/* Tells the log and every listener. */
void elk_engine_notify(elk_engine *engine, const elk_event *event) ELK_EXCLUDES(engine->lock);

/* Tells only the listeners, of a member's event, which has been logged. */
void elk_engine_relay(elk_engine *engine, const elk_event *event) ELK_EXCLUDES(engine->lock);

#endif
