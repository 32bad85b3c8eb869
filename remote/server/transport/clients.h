/* Clients, and their shares of the queue and of memory. */
#ifndef ELK_SERVER_TRANSPORT_CLIENTS_H
#define ELK_SERVER_TRANSPORT_CLIENTS_H

#include "server/server.h"
#include "wire/protocol.h"

/* Exists while it has a call or a state. */
struct client {
    struct server *server;
    int references;
    char name[ELK_MAX_CLIENT_NAME_BYTES + 1]; /* its own choice, or "" */
    uint64_t connection_id;                   /* identifies it if it has no name; else 0 */
    elk_client *share;
    size_t held_bytes;
    int64_t arriving_bytes; /* for receive_budget.c */
    int state_count;
    int receiving_calls;    /* unary ones whose request is on its way in */
    elk_link waiting_calls; /* those that wait to become one */
    elk_link link;
};

/* The client with this name, or else of this connection, with a new reference. `name` may be NULL.
 */
struct client *client_find(struct server *server, uint64_t connection_id, const grpc_slice *name,
                           struct problem *problem);
void client_release(struct client *client);

/* Whether enough of `limit` is free when all clients have `total` and this one has `own` of that.
 * The more it has, the more it must leave free, so lighter clients are refused later. */
bool client_leaves_room(uint64_t own, uint64_t total, uint64_t limit);

/* Whether client_charge() would succeed. */
bool client_has_room(const struct client *client, uint64_t bytes);

/* Books memory that is about to be held for the client, or refuses. */
bool client_charge(struct client *client, uint64_t bytes, struct problem *problem);
void client_refund(struct client *client, size_t bytes);

/* Replaces a charge of `old_bytes`, as if `new_bytes` had been asked for in its place. A refusal
 * leaves the old one. */
bool client_recharge(struct client *client, size_t old_bytes, uint64_t new_bytes,
                     struct problem *problem);

#endif
