/* The life of an engine, and the events that it passes on. */
#include "runtime/handles/engine.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "runtime/requests/timer.h"

/* Written only in a child that has no other thread yet. */
static unsigned forks;

static void count_fork(void)
{
    forks++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

elk_engine *elk_engine_create(const elk_device_info *info)
{
    elk_engine *engine = calloc(1, sizeof *engine);
    if (!engine) return NULL;
    engine->references = 1;
    engine->info = *info;
    engine->forks = forks;
    engine->deadlines.precedes = elk_deadline_precedes;
    elk_mutex_init(&engine->lock);
    elk_mutex_init(&engine->prefer_lock);
    elk_mutex_init(&engine->notify_lock);
    elk_condition_init(&engine->changed);
    elk_condition_init(&engine->timer.wake);
    elk_condition_init(&engine->caller.wake);
    elk_condition_init(&engine->tester.wake);
    elk_scheduler_init(&engine->scheduler);
    elk_list_init(&engine->packages);
    elk_list_init(&engine->finished);
    elk_list_init(&engine->deferred);
    elk_list_init(&engine->running_callbacks);
    elk_list_init(&engine->forwards);
    elk_list_init(&engine->listeners);
    return engine;
}

elk_status elk_engine_open(elk_engine *engine, const elk_driver *driver,
                           const elk_open_options *options)
{
    elk_backend *backend;
    ELK_TRY(driver->open(&engine->info, options, engine, &backend));
    elk_engine_install(engine, backend, options->max_pending);
    return ELK_OK;
}

void elk_engine_install(elk_engine *engine, elk_backend *backend, int32_t max_pending)
{
    elk_mutex_lock(&engine->lock);
    engine->backend = backend;
    engine->capabilities = backend->capabilities;
    /* What is behind a server is known only now. */
    if (backend->capabilities & ELK_CAN_RUN_COMPILED) engine->info.accelerator = true;
    engine->capacity = backend->capacity;
    engine->performance = backend->performance;
    engine->settings = (elk_device_settings){
        .max_pending = max_pending ? max_pending : ELK_DEFAULT_MAX_PENDING,
        .clock_hz = backend->clock_hz,
        .bandwidth = backend->bandwidth,
    };
    engine->scheduler.rates = (elk_rates){backend->clock_hz, backend->bandwidth};
    engine->statistics.opened_ns = elk_now_ns();
    elk_mutex_unlock(&engine->lock);
    elk_log(ELK_LOG_INFO, "opened %s (%s)", engine->info.uri, engine->info.name);
}

void elk_engine_close(elk_engine *engine)
{
    elk_helper *helpers[] = {&engine->timer, &engine->caller, &engine->tester};
    elk_mutex_lock(&engine->lock);
    engine->stopping = true;
    for (size_t i = 0; i < ELK_COUNT_OF(helpers); i++) elk_condition_signal(&helpers[i]->wake);
    elk_mutex_unlock(&engine->lock);
    for (size_t i = 0; i < ELK_COUNT_OF(helpers); i++)
        if (helpers[i]->started) elk_thread_join(helpers[i]->thread);
    engine->backend->ops->close(engine->backend);
    elk_log(ELK_LOG_INFO, "closed %s", engine->info.uri);
}

void elk_engine_retain(elk_engine *engine)
{
    elk_refcount_retain(&engine->references);
}

void elk_engine_release(elk_engine *engine)
{
    if (!elk_refcount_release(&engine->references) || elk_engine_is_inherited(engine)) return;
    elk_condition_destroy(&engine->tester.wake);
    elk_condition_destroy(&engine->caller.wake);
    elk_condition_destroy(&engine->timer.wake);
    elk_condition_destroy(&engine->changed);
    elk_mutex_destroy(&engine->notify_lock);
    elk_mutex_destroy(&engine->prefer_lock);
    elk_mutex_destroy(&engine->lock);
    free(engine);
}

bool elk_engine_is_inherited(const elk_engine *engine)
{
    return engine->forks != forks;
}

elk_status elk_engine_lock(elk_engine *engine)
{
    if (elk_engine_is_inherited(engine))
        return elk_fail(ELK_CLOSED,
                        "%s was opened before this process was forked, and cannot be used here: "
                        "open it again, or start processes with 'spawn'",
                        engine->info.uri);
    elk_mutex_lock(&engine->lock);
    return ELK_OK;
}

elk_status elk_engine_require(const elk_engine *engine, elk_capability capability, const char *what)
{
    if (engine->capabilities & capability) return ELK_OK;
    return elk_fail(ELK_UNSUPPORTED, "%s does not support %s", engine->info.uri, what);
}

elk_status elk_engine_wake(elk_engine *engine, elk_helper *helper, const char *name,
                           void *(*body)(void *))
{
    if (!helper->started) ELK_TRY(elk_thread_start(name, body, engine, &helper->thread));
    helper->started = true;
    elk_condition_signal(&helper->wake);
    return ELK_OK;
}

elk_status elk_check_max_pending(int32_t max_pending)
{
    if (max_pending >= 1 && max_pending <= ELK_MAX_PENDING) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT, "max_pending is %d, and must be from 1 to %d",
                    max_pending, ELK_MAX_PENDING);
}

void elk_engine_add_listener(elk_engine *engine, elk_listener *listener)
{
    elk_mutex_lock(&engine->notify_lock);
    elk_list_insert_before(&engine->listeners, &listener->link);
    elk_mutex_unlock(&engine->notify_lock);
}

void elk_engine_remove_listener(elk_engine *engine, elk_listener *listener)
{
    elk_mutex_lock(&engine->notify_lock);
    elk_list_remove(&listener->link);
    elk_mutex_unlock(&engine->notify_lock);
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
    elk_mutex_lock(&engine->notify_lock);
    ELK_FOR_EACH (link, &engine->listeners) {
        const elk_listener *listener = ELK_CONTAINER(link, elk_listener, link);
        if (listener->callback) listener->callback(listener->user_data, event);
    }
    elk_mutex_unlock(&engine->notify_lock);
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
