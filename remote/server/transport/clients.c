/* Identifies clients, and counts the memory that each one holds. */
#include "server/transport/clients.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static struct client *find_or_add(const struct client *wanted, struct problem *problem)
{
    struct server *server = wanted->server;
    struct client *client;
    FOR_EACH_ITEM (client, &server->clients, link)
        if (client->connection_id == wanted->connection_id && !strcmp(client->name, wanted->name))
            return client;

    client = malloc(sizeof *client);
    if (!client) return (void)fail_out_of_memory(problem), NULL;
    *client = *wanted;
    elk_list_init(&client->waiting_calls);
    const int share = server->options->max_client_pending;
    if (!succeeded(elk_client_create(server->device, share, &client->share), problem)) {
        free(client);
        return NULL;
    }
    elk_list_insert_before(server->clients.next, &client->link);
    return client;
}

struct client *client_find(struct server *server, uint64_t connection_id, const grpc_slice *name,
                           struct problem *problem)
{
    struct client wanted = {.server = server};
    const size_t length = name ? GRPC_SLICE_LENGTH(*name) : 0;
    if (length > ELK_MAX_CLIENT_NAME_BYTES) {
        (void)fail_invalid(problem, "'" ELK_METADATA_CLIENT "' has %zu bytes, and the limit is %d",
                           length, ELK_MAX_CLIENT_NAME_BYTES);
        return NULL;
    }
    if (length)
        memcpy(wanted.name, GRPC_SLICE_START_PTR(*name), length);
    else
        wanted.connection_id = connection_id;

    struct client *client = find_or_add(&wanted, problem);
    if (client) client->references++;
    return client;
}

void client_release(struct client *client)
{
    if (--client->references > 0) return;
    elk_list_remove(&client->link);
    elk_client_release(client->share);
    free(client);
}

bool client_leaves_room(uint64_t own, uint64_t total, uint64_t limit)
{
    if (total > limit) return false;
    const uint64_t most = (limit - own) / CLIENT_SHARES;
    return limit - total >= (own < most ? own : most);
}

static size_t memory_limit(const struct server *server)
{
    return MEBIBYTES(server->options->max_memory_mib);
}

static bool is_within_share(const struct client *client, uint64_t bytes)
{
    /* A request that is larger than a share may still run on its own. */
    return client->held_bytes == 0 ||
           client->held_bytes + bytes <= memory_limit(client->server) / CLIENT_SHARES;
}

bool client_has_room(const struct client *client, uint64_t bytes)
{
    const struct server *server = client->server;
    return is_within_share(client, bytes) &&
           client_leaves_room(client->held_bytes + bytes, server->held_bytes + bytes,
                              memory_limit(server));
}

static void book(struct client *client, size_t bytes)
{
    client->held_bytes += bytes;
    client->server->held_bytes += bytes;
}

bool client_charge(struct client *client, uint64_t bytes, struct problem *problem)
{
    struct server *server = client->server;
    const int limit_mib = server->options->max_memory_mib;
    if (bytes > memory_limit(server))
        return fail(problem, ELK_OUT_OF_MEMORY,
                    "the request needs %" PRIu64 " bytes, and the server allows %d MiB "
                    "(--max-memory-mib)",
                    bytes, limit_mib);
    if (!is_within_share(client, bytes))
        return fail(problem, ELK_QUEUE_FULL,
                    "this client holds %zu bytes, which is its share of the server's memory; wait "
                    "for its replies and read them",
                    client->held_bytes);
    if (!client_has_room(client, bytes))
        return fail(problem, ELK_QUEUE_FULL,
                    "clients hold %zu bytes of the server's %d MiB (--max-memory-mib), and %" PRIu64
                    " more for this one would leave the others too little; try again",
                    server->held_bytes, limit_mib, bytes);
    book(client, (size_t)bytes);
    return true;
}

void client_refund(struct client *client, size_t bytes)
{
    client->held_bytes -= bytes;
    client->server->held_bytes -= bytes;
}

bool client_recharge(struct client *client, size_t old_bytes, uint64_t new_bytes,
                     struct problem *problem)
{
    client_refund(client, old_bytes);
    if (client_charge(client, new_bytes, problem)) return true;
    book(client, old_bytes);
    return false;
}
