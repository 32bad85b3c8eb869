/* A thread that keeps a load's arguments. Loading waits, which the threads that place jobs must
 * not. */
#include "backends/composite/pool/late_loader.h"

#include <string.h>

#include "base/os/clock.h"
#include "base/os/thread.h"

#define RETRY_INTERVAL_NS (250 * ELK_MILLISECOND)

struct elk_late_loader {
    elk_model_source source;
    elk_load_options options;
    elk_region memory; /* what those two point to */
    elk_retry retry;
    void *user_data;
    elk_thread thread;

    elk_mutex lock;
    elk_condition wake;
    bool stopped; /* guarded by lock */
};

static bool keep_text(elk_region *memory, const char **text)
{
    if (!*text) return true;
    *text = elk_region_string(memory, *text, strlen(*text));
    return *text != NULL;
}

static bool keep_arguments(elk_late_loader *self)
{
    elk_load_options *options = &self->options;
    self->source.options = options;
    if (options->twin) {
        void *twin = elk_region_allocate(&self->memory, options->twin_size, 1);
        if (!twin) return false;
        options->twin = memcpy(twin, options->twin, options->twin_size);
    }
    const char **texts[] = {&self->source.path, &options->twin_path, &options->public_key,
                            &options->signature, &options->name};
    for (size_t i = 0; i < ELK_COUNT_OF(texts); i++)
        if (!keep_text(&self->memory, texts[i])) return false;
    return true;
}

/* False once stopped. */
static bool await_next_try(elk_late_loader *self)
{
    const int64_t due_ns = elk_deadline_in(RETRY_INTERVAL_NS);
    elk_mutex_lock(&self->lock);
    while (!self->stopped && elk_condition_wait_until(&self->wake, &self->lock, due_ns)) {
    }
    const bool stopped = self->stopped;
    elk_mutex_unlock(&self->lock);
    return !stopped;
}

static bool is_stopped(void *argument)
{
    elk_late_loader *self = argument;
    elk_mutex_lock(&self->lock);
    const bool stopped = self->stopped;
    elk_mutex_unlock(&self->lock);
    return stopped;
}

static void *keep_trying(void *argument)
{
    elk_late_loader *self = argument;
    elk_set_interrupt_check(is_stopped, self);
    while (await_next_try(self) && self->retry(self->user_data, &self->source)) {
    }
    return NULL;
}

static void destroy(elk_late_loader *self)
{
    elk_condition_destroy(&self->wake);
    elk_mutex_destroy(&self->lock);
    elk_region_free(&self->memory);
    free(self);
}

elk_status elk_late_loader_start(const elk_model_source *source, elk_retry retry, void *user_data,
                                 elk_late_loader **out_loader)
{
    elk_late_loader *self = malloc(sizeof *self);
    if (!self) return elk_out_of_memory();
    *self = (elk_late_loader){
        .source = *source, .options = *source->options, .retry = retry, .user_data = user_data};
    elk_mutex_init(&self->lock);
    elk_condition_init(&self->wake);
    const elk_status status =
        keep_arguments(self) ? elk_thread_start("elk-late-load", keep_trying, self, &self->thread)
                             : elk_out_of_memory();
    if (status == ELK_OK)
        *out_loader = self;
    else
        destroy(self);
    return status;
}

void elk_late_loader_stop(elk_late_loader *loader)
{
    if (!loader) return;
    elk_mutex_lock(&loader->lock);
    loader->stopped = true;
    elk_condition_signal(&loader->wake);
    elk_mutex_unlock(&loader->lock);
    elk_thread_join(loader->thread);
    destroy(loader);
}
