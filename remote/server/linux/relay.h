/* Copies bytes both ways between a client's socket and one that gRPC has, with or without TLS. */
#ifndef ELK_SERVER_LINUX_RELAY_H
#define ELK_SERVER_LINUX_RELAY_H

#include <openssl/ssl.h>
#include <stdbool.h>
#include <stdint.h>

struct relay;

/* What a relay waits for after a turn. */
struct relay_progress {
    bool finished;
    uint32_t client_events, grpc_events; /* EPOLLIN and EPOLLOUT */
    size_t bytes_to_grpc;                /* in this turn */
    const char *handshake_failure;       /* NULL, or why TLS refused the client */
};

/* The sockets must not block, and stay the caller's. `tls` may be NULL. NULL without memory. */
struct relay *relay_create(int client_socket, int grpc_socket, SSL_CTX *tls);
void relay_destroy(struct relay *relay);

/* Moves at most one buffer each way, and never waits. Once `grpc_has_closed`, it only sends what is
 * left for the client, and needs no event from gRPC's socket. */
struct relay_progress relay_run(struct relay *relay, bool grpc_has_closed);

#endif
