/* getaddrinfo() cannot be interrupted, so it runs on a thread that the caller can leave behind.
 * The resolver's own timeouts bound the wait. */
#include "client/lookup.h"

#include <string.h>

#include "client/host.h"

typedef struct lookup {
    pthread_mutex_t lock; /* guards the fields up to `host` */
    pthread_cond_t finished;
    int users; /* the caller and the thread */
    bool done;
    int error;
    struct addrinfo *addresses;
    char host[];
} lookup;

static void unlock_and_release(lookup *shared)
{
    const bool is_last = --shared->users == 0;
    pthread_mutex_unlock(&shared->lock);
    if (!is_last) return;
    if (shared->addresses) freeaddrinfo(shared->addresses);
    pthread_cond_destroy(&shared->finished);
    pthread_mutex_destroy(&shared->lock);
    free(shared);
}

static void *resolve(void *argument)
{
    lookup *shared = argument;
    struct addrinfo *addresses = NULL;
    const int error =
        getaddrinfo(shared->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    pthread_mutex_lock(&shared->lock);
    shared->done = true;
    shared->error = error;
    shared->addresses = error ? NULL : addresses;
    pthread_cond_signal(&shared->finished);
    unlock_and_release(shared);
    return NULL;
}

/* Called with the lock held, which it drops while it checks for Ctrl-C. */
static elk_status await_addresses(lookup *shared, struct addrinfo **out_addresses)
{
    while (!shared->done) {
        if (elk_host->condition_wait(&shared->finished, &shared->lock,
                                     elk_deadline_in(ELK_INTERRUPT_POLL_NS)))
            continue;
        pthread_mutex_unlock(&shared->lock);
        const elk_status status = elk_host->check_interrupt();
        pthread_mutex_lock(&shared->lock);
        ELK_TRY(status);
    }
    if (shared->error)
        return elk_fail(ELK_DEVICE_NOT_FOUND, "cannot look up '%s': %s", shared->host,
                        gai_strerror(shared->error));
    *out_addresses = shared->addresses;
    shared->addresses = NULL;
    return ELK_OK;
}

elk_status elk_look_up(const char *host, struct addrinfo **out_addresses)
{
    const size_t size = strlen(host) + 1;
    lookup *shared = calloc(1, sizeof *shared + size);
    if (!shared) return elk_out_of_memory();
    memcpy(shared->host, host, size);
    pthread_mutex_init(&shared->lock, NULL);
    elk_host->condition_init(&shared->finished);

    pthread_t thread;
    pthread_mutex_lock(&shared->lock);
    elk_status status = elk_host->thread_start("elk-lookup", resolve, shared, &thread);
    shared->users = status == ELK_OK ? 2 : 1;
    if (status == ELK_OK) {
        pthread_detach(thread);
        status = await_addresses(shared, out_addresses);
    }
    unlock_and_release(shared);
    return status;
}
