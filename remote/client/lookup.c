/* getaddrinfo() cannot be interrupted, so it runs in the background, where the caller can leave it.
 * The resolver's own timeouts bound the wait. */
#include "client/lookup.h"

#include <string.h>

#include "client/host.h"

typedef struct lookup {
    struct addrinfo *addresses;
    char host[];
} lookup;

static elk_status resolve(void *argument)
{
    lookup *wanted = argument;
    const int error = getaddrinfo(
        wanted->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &wanted->addresses);
    if (!error) return ELK_OK;
    wanted->addresses = NULL;
    return elk_fail(ELK_DEVICE_NOT_FOUND, "cannot look up '%s': %s", wanted->host,
                    gai_strerror(error));
}

static void discard(void *argument)
{
    lookup *wanted = argument;
    if (wanted->addresses) freeaddrinfo(wanted->addresses);
    free(wanted);
}

elk_status elk_look_up(const char *host, struct addrinfo **out_addresses)
{
    const size_t size = strlen(host) + 1;
    lookup *wanted = calloc(1, sizeof *wanted + size);
    if (!wanted) return elk_out_of_memory();
    memcpy(wanted->host, host, size);

    elk_background *call;
    elk_status status = elk_host->background_start("elk-lookup", resolve, discard, wanted, &call);
    if (status == ELK_OK) {
        status = elk_host->background_wait(call, ELK_FOREVER);
        if (status != ELK_OK) {
            elk_host->background_abandon(call, 0);
            return status;
        }
        status = elk_host->background_finish(call);
        *out_addresses = wanted->addresses;
    }
    free(wanted);
    return status;
}
