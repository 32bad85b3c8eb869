/* Waiting for a close, for as long as that makes sense. */
#include "runtime/handles/closing.h"

#include <errno.h>

#include "base/log.h"
#include "runtime/requests/callbacks.h"
#include "runtime/requests/waiting.h"

typedef struct closer {
    elk_engine *engine; /* retained */
    void *(*work)(void *);
    void *argument;
    elk_refcount references; /* the thread's and the caller's */
    bool finished;           /* guarded by the engine's lock */
} closer;

static void release_closer(closer *self)
{
    if (!elk_refcount_release(&self->references)) return;
    elk_engine_release(self->engine);
    free(self);
}

static void *run_closer(void *argument)
{
    closer *self = argument;
    self->work(self->argument);
    elk_mutex_lock(&self->engine->lock);
    self->finished = true;
    elk_condition_broadcast(&self->engine->changed);
    elk_mutex_unlock(&self->engine->lock);
    release_closer(self);
    return NULL;
}

/* NULL if there is no memory or no thread. */
static closer *start_closer(elk_engine *engine, void *(*work)(void *), void *argument,
                            elk_thread *out_thread)
{
    closer *self = malloc(sizeof *self);
    if (!self) return NULL;
    *self = (closer){.engine = engine, .work = work, .argument = argument, .references = 2};
    elk_engine_retain(engine);
    if (elk_thread_start("elk-close", run_closer, self, out_thread) == ELK_OK) return self;
    elk_engine_release(engine);
    free(self);
    return NULL;
}

static elk_status wait_for_closer(const closer *self)
{
    elk_engine *engine = self->engine;
    elk_wait wait = elk_wait_begin(&engine->changed, &engine->lock, ELK_FOREVER);
    elk_status status = ELK_OK;
    elk_mutex_lock(&engine->lock);
    while (status == ELK_OK && !self->finished) {
        status = elk_wait_step(&wait);
        if (status == ELK_OK && !self->finished) status = elk_callbacks_check_progress(engine);
    }
    elk_mutex_unlock(&engine->lock);
    return status;
}

/* The caller of a close may free its requests' buffers next, so they must be complete. That takes
 * no longer than a job's pin, unless a callback is stuck under it. */
static void abort_requests(const elk_scope *scope)
{
    elk_engine *engine = scope->engine;
    elk_stop(scope, ELK_STOP_ABORT);
    const int64_t deadline_ns = elk_deadline_in(ELK_CALLBACK_PATIENCE_NS);
    elk_mutex_lock(&engine->lock);
    while (elk_scope_has_active_request(scope) &&
           elk_condition_wait_until(&engine->changed, &engine->lock, deadline_ns)) {
    }
    elk_mutex_unlock(&engine->lock);
}

elk_status elk_close(const elk_scope *scope, bool cancel, void *(*work)(void *), void *argument)
{
    elk_stop(scope, cancel ? ELK_STOP_CANCEL : ELK_STOP_DRAIN);
    elk_thread thread;
    closer *self = elk_may_wait() ? start_closer(scope->engine, work, argument, &thread) : NULL;
    if (!self) {
        elk_call_where_waiting_is_allowed(work, argument);
        return ELK_OK;
    }
    elk_error result;
    elk_error_save(&result, wait_for_closer(self));
    if (result.status == ELK_OK) {
        elk_thread_join(thread);
    } else {
        elk_thread_detach(thread);
        abort_requests(scope);
    }
    release_closer(self);
    return elk_error_restore(&result);
}

void elk_close_on_release(const elk_scope *scope, void *(*work)(void *), void *argument)
{
    const int error_number = errno;
    elk_error earlier;
    elk_error_save(&earlier, ELK_INTERNAL); /* any failure, so that the message is kept */
    if (elk_close(scope, false, work, argument) == ELK_DEADLINE_EXCEEDED)
        elk_log(ELK_LOG_WARNING, "%s", elk_last_error());
    elk_error_restore(&earlier);
    errno = error_number;
}
