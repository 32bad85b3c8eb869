/* Creating, opening and closing an engine. */
#include "runtime/handles/engine.h"

#include "base/log.h"
#include "base/os/process.h"

/* The forks that led to this process. Written only in a child that has no other thread yet. */
static unsigned fork_depth;

static void count_fork(void)
{
    fork_depth++;
}

ELK_AT_LOAD(watch_forks)
{
    elk_on_fork(NULL, NULL, count_fork);
}

elk_engine *elk_engine_create(const elk_device_info *info)
{
    elk_engine *engine = calloc(1, sizeof *engine);
    if (!engine) return NULL;
    engine->references = 1;
    engine->info = *info;
    engine->fork_depth = fork_depth;
    elk_mutex_init(&engine->listeners_lock);
    elk_mutex_init(&engine->lock);
    elk_condition_init(&engine->changed);
    elk_condition_init(&engine->timer_worker.wake);
    elk_condition_init(&engine->callback_worker.wake);
    elk_condition_init(&engine->selftest_worker.wake);

    elk_mutex_lock(&engine->listeners_lock);
    elk_list_init(&engine->listeners);
    elk_mutex_unlock(&engine->listeners_lock);

    elk_mutex_lock(&engine->lock);
    elk_scheduler_init(&engine->scheduler);
    elk_list_init(&engine->packages);
    elk_list_init(&engine->finished);
    elk_list_init(&engine->deferred);
    elk_list_init(&engine->running_callbacks);
    elk_list_init(&engine->forwards);
    elk_mutex_unlock(&engine->lock);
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
    elk_worker *workers[] = {&engine->timer_worker, &engine->callback_worker,
                             &engine->selftest_worker};
    elk_mutex_lock(&engine->lock);
    engine->stopping = true;
    for (size_t i = 0; i < ELK_COUNT_OF(workers); i++) elk_condition_signal(&workers[i]->wake);
    elk_mutex_unlock(&engine->lock);
    for (size_t i = 0; i < ELK_COUNT_OF(workers); i++)
        if (workers[i]->started) elk_thread_join(workers[i]->thread);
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
    elk_condition_destroy(&engine->selftest_worker.wake);
    elk_condition_destroy(&engine->callback_worker.wake);
    elk_condition_destroy(&engine->timer_worker.wake);
    elk_condition_destroy(&engine->changed);
    elk_mutex_destroy(&engine->listeners_lock);
    elk_mutex_destroy(&engine->lock);
    free(engine);
}

bool elk_engine_is_inherited(const elk_engine *engine)
{
    return engine->fork_depth != fork_depth;
}

elk_status elk_engine_check_process(const elk_engine *engine)
{
    if (!elk_engine_is_inherited(engine)) return ELK_OK;
    return elk_fail(ELK_CLOSED,
                    "%s was opened before this process was forked, and cannot be used here: "
                    "open it again, or start processes with 'spawn'",
                    engine->info.uri);
}

elk_status elk_engine_require(const elk_engine *engine, elk_capability capability, const char *what)
{
    if (engine->capabilities & capability) return ELK_OK;
    return elk_fail(ELK_UNSUPPORTED, "%s does not support %s", engine->info.uri, what);
}

elk_status elk_engine_wake(elk_engine *engine, elk_worker *worker, const char *name,
                           void *(*body)(void *))
{
    if (!worker->started) ELK_TRY(elk_thread_start(name, body, engine, &worker->thread));
    worker->started = true;
    elk_condition_signal(&worker->wake);
    return ELK_OK;
}

elk_status elk_check_max_pending(int32_t max_pending)
{
    if (max_pending >= 1 && max_pending <= ELK_MAX_PENDING) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT, "max_pending is %d, and must be from 1 to %d",
                    max_pending, ELK_MAX_PENDING);
}
