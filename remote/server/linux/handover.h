/* Prepares an accepted socket for gRPC, so that its calls can be traced back to it.
 *
 * gRPC takes only plain sockets, and says of a call's connection no more than a peer's name: "fd:N"
 * in version 1.51, and the socket's peer address in current ones. A plain TCP socket is therefore
 * given to gRPC itself. For any other, gRPC gets one end of a named socket pair, to be relayed. */
#ifndef ELK_SERVER_LINUX_HANDOVER_H
#define ELK_SERVER_LINUX_HANDOVER_H

#include <stdbool.h>
#include <stdint.h>

enum { PEER_NAME_BYTES = 72 };

struct handover {
    int grpc_socket;                /* for gRPC, which closes it */
    int relay_socket;               /* its other end, or -1 if gRPC has the client's socket */
    char names[2][PEER_NAME_BYTES]; /* gRPC uses one of these for the peer */
};

/* Sets an accepted socket's options, and writes its peer's address as gRPC does. Returns whether it
 * can be handed over directly: it is TCP, and the kernel counts its bytes. */
bool prepare_client_socket(int socket, char out_address[PEER_NAME_BYTES]);

/* Each is false if there are no descriptors left. `client_socket` stays the caller's. */
bool handover_directly(int client_socket, const char *address, struct handover *out_handover);
bool handover_through_relay(struct handover *out_handover);

/* The bytes that have arrived on a TCP socket. */
int64_t count_received_bytes(int socket);

#endif
