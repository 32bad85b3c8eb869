/* A look-up cannot be interrupted, so it runs in the background, where the caller can leave it.
 * The resolver's own timeouts bound the wait. */
#include "client/lookup.h"

#include <stdlib.h>
#include <string.h>

#include "client/host.h"

typedef struct lookup {
    elk_ip_addresses addresses;
    char host[];
} lookup;

static elk_status resolve(void *argument)
{
    lookup *wanted = argument;
    return elk_resolve_host(wanted->host, &wanted->addresses);
}

static void discard(void *argument)
{
    lookup *wanted = argument;
    free(wanted->addresses.items);
    free(wanted);
}

elk_status elk_look_up(const char *host, elk_ip_addresses *out_addresses)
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
