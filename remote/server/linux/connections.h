/* Accepts connections and hands them to gRPC.
 *
 * gRPC's own listener would not do. Version 1.51 has no limit on connections, and never accepts
 * again once it has run out of descriptors. No version says whose requests fill its buffers. */
#ifndef ELK_SERVER_LINUX_CONNECTIONS_H
#define ELK_SERVER_LINUX_CONNECTIONS_H

#include <grpc/grpc.h>
#include <openssl/ssl.h>

#include "server/linux/handover.h"
#include "server/linux/listeners.h"

struct connections;

struct connection {
    uint64_t id;                   /* never 0, and never reused */
    char address[PEER_NAME_BYTES]; /* the client's, for the log */

    /* The rest is the event loop's, for transport/inflow.c and transport/receive_budget.c. */
    int64_t received_bytes; /* as of the last connection_update_count() */
    int64_t released_bytes; /* of those, how many gRPC no longer holds */
    int64_t possible_bytes; /* the most that its calls can hold */
    int open_inflows;
    bool dropped_a_call; /* since the last tick */
};

/* Starts a thread that accepts for `grpc`, which has been started, and closes connections beyond
 * --max-connections as they arrive. Call it when every other lasting descriptor is open.
 * `listeners` and `tls`, which may be NULL, are borrowed. Call connections_destroy() even after a
 * failure. */
bool connections_start(const struct options *options, struct listeners *listeners, SSL_CTX *tls,
                       grpc_server *grpc, struct connections **out_connections,
                       struct problem *problem);

/* Closes the listeners. Once it has returned, gRPC gets no new connection. */
void connections_stop_accepting(struct connections *connections);

/* For when gRPC has shut down. Gives clients up to 2 s to take their last bytes. NULL is ignored.
 */
void connections_destroy(struct connections *connections);

/* A new reference to the connection that grpc_call_get_peer() calls `peer`; NULL if it has closed.
 */
struct connection *connections_find(struct connections *connections, const char *peer);

/* NULL is ignored. */
void connection_release(struct connection *connection);

/* Visits the open connections. `visit` may call only connection_update_count() of these. */
void connections_visit(struct connections *connections,
                       void (*visit)(struct connection *connection, void *context), void *context);

/* Brings `received_bytes` up to date. */
void connection_update_count(struct connection *connection);

#endif
