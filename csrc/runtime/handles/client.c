/* Clients, such as connections to a server, which take turns on a device. */
#include "runtime/handles/client.h"

#include "runtime/handles/device.h"

elk_status elk_client_create(elk_device *device, int32_t max_pending, elk_client **out_client)
{
    ELK_TRY(elk_check_max_pending(max_pending));
    elk_client *client = malloc(sizeof *client);
    if (!client) return elk_out_of_memory();
    *client = (elk_client){.references = 1, .engine = device->engine, .max_pending = max_pending};
    elk_engine_retain(client->engine);
    *out_client = client;
    return ELK_OK;
}

void elk_client_release(elk_client *client)
{
    if (!client || !elk_refcount_release(&client->references)) return;
    elk_engine_release(client->engine);
    free(client);
}
