/* The open connections: their limit, and how much gRPC has read from each. */
#ifndef ELK_SERVER_CONNECTIONS_H
#define ELK_SERVER_CONNECTIONS_H

#include <netinet/in.h>
#include <stdatomic.h>

#include "server/problem.h"

/* One for each descriptor. It lasts as long as the process, and passes from peer to peer. */
struct connection {
    atomic_llong read_bytes; /* by gRPC, on any thread; never starts again from 0 */

    /* For intake.c. */
    int64_t settled_bytes;  /* of those read, how many gRPC no longer holds */
    int64_t possible_bytes; /* the most that its calls can hold */
    int arriving_calls;
    bool dropped_a_call; /* since the last review */

    /* For connections.c. */
    char host[INET6_ADDRSTRLEN];
    long port;
};

/* From now on, connections beyond `count` are closed as they arrive. Call it once, when every
 * other lasting descriptor is open. */
bool connections_limit(int count, struct problem *problem);

/* The connection whose peer gRPC names so, or NULL. */
struct connection *connections_find(const char *peer);

/* Every one that has been used, among others that have not. */
struct connection *connections_list(int *out_count);

#endif
