/* A device's faults and warnings, and passing them to those who listen. */
#include "runtime/health/events.h"

#include <math.h>
#include <string.h>

#include "base/log.h"

void elk_engine_add_listener(elk_engine *engine, elk_listener *listener)
{
    elk_mutex_lock(&engine->listeners_lock);
    elk_list_insert_before(&engine->listeners, &listener->link);
    elk_mutex_unlock(&engine->listeners_lock);
}

void elk_engine_remove_listener(elk_engine *engine, elk_listener *listener)
{
    elk_mutex_lock(&engine->listeners_lock);
    elk_list_remove(&listener->link);
    elk_mutex_unlock(&engine->listeners_lock);
}

bool elk_engine_is_faulted(elk_engine *engine)
{
    elk_mutex_lock(&engine->lock);
    const bool faulted = engine->faulted;
    elk_mutex_unlock(&engine->lock);
    return faulted;
}

void elk_engine_notify(elk_engine *engine, const elk_event *event)
{
    const char *uri = engine->info.uri;
    if (strstr(event->message, uri))
        elk_log(ELK_LOG_WARNING, "%s", event->message);
    else
        elk_log(ELK_LOG_WARNING, "%s: %s", uri, event->message);
    elk_engine_relay(engine, event);
}

void elk_engine_relay(elk_engine *engine, const elk_event *event)
{
    elk_mutex_lock(&engine->listeners_lock);
    ELK_FOR_EACH (link, &engine->listeners) {
        const elk_listener *listener = ELK_CONTAINER(link, elk_listener, link);
        if (listener->callback) listener->callback(listener->user_data, event);
    }
    elk_mutex_unlock(&engine->listeners_lock);
}

void elk_engine_fault(elk_engine *engine, elk_status status)
{
    elk_mutex_lock(&engine->lock);
    engine->faulted = true;
    engine->last_fault_ns = elk_now_ns();
    engine->scheduler.resident_token = 0;
    elk_mutex_unlock(&engine->lock);
    elk_engine_notify(engine, &(elk_event){.kind = ELK_EVENT_ERROR,
                                           .status = status,
                                           .message = elk_last_error(),
                                           .celsius = NAN});
}

void elk_engine_recovered(elk_engine *engine)
{
    elk_mutex_lock(&engine->lock);
    engine->faulted = false;
    elk_mutex_unlock(&engine->lock);
}

void elk_engine_thermal_warning(elk_engine *engine, double celsius)
{
    elk_engine_notify(engine, &(elk_event){.kind = ELK_EVENT_THERMAL,
                                           .message = "the chip has raised a thermal warning",
                                           .celsius = celsius});
}
