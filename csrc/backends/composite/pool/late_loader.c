/* Repeats a load in the background. Loading waits, which the threads that place jobs must not. */
#include "backends/composite/pool/late_loader.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/os/clock.h"
#include "base/os/thread.h"

#define RETRY_INTERVAL_NS (250 * ELK_MILLISECOND)

struct elk_late_loader {
    elk_retry retry;
    void *user_data;
    elk_thread thread;

    elk_mutex lock;
    elk_condition wake;
    atomic_bool stopped; /* written with the lock held */
};

/* False once stopped. */
static bool await_next_try(elk_late_loader *loader)
{
    const int64_t due_ns = elk_deadline_in(RETRY_INTERVAL_NS);
    elk_mutex_lock(&loader->lock);
    while (!loader->stopped && elk_condition_wait_until(&loader->wake, &loader->lock, due_ns)) {
    }
    elk_mutex_unlock(&loader->lock);
    return !loader->stopped;
}

static bool is_stopped(void *loader)
{
    return ((elk_late_loader *)loader)->stopped;
}

static void *keep_trying(void *argument)
{
    elk_late_loader *loader = argument;
    elk_set_interrupt_check(is_stopped, loader);
    while (await_next_try(loader) && loader->retry(loader->user_data)) {
    }
    return NULL;
}

static void destroy(elk_late_loader *loader)
{
    elk_condition_destroy(&loader->wake);
    elk_mutex_destroy(&loader->lock);
    free(loader);
}

elk_status elk_late_loader_start(elk_retry retry, void *user_data, elk_late_loader **out_loader)
{
    elk_late_loader *loader = malloc(sizeof *loader);
    if (!loader) return elk_out_of_memory();
    *loader = (elk_late_loader){.retry = retry, .user_data = user_data};
    elk_mutex_init(&loader->lock);
    elk_condition_init(&loader->wake);
    const elk_status status =
        elk_thread_start("elk-late-load", keep_trying, loader, &loader->thread);
    if (status == ELK_OK)
        *out_loader = loader;
    else
        destroy(loader);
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
