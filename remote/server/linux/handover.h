/* Prepares an accepted socket for gRPC, so that its calls can be traced back to it.
 *
 * gRPC takes only plain sockets, and says of a call's connection no more than a peer's name: "fd:N"
 * in version 1.51, and the socket's peer address in current ones. So gRPC gets the client's own
 * socket if that is plain and has a distinct name. Otherwise it gets one end of a named socket
 * pair, and a relay copies the bytes. */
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

/* How the bytes that gRPC receives from a client are counted. */
struct byte_counter {
    enum {
        COUNTED_BY_RELAY,
        COUNTED_BY_TCP,
        COUNTED_BY_PEEK_OFFSET, /* of a Unix socket */
    } method;
    _Atomic int64_t bytes; /* those that the socket does not report */
};

/* Sets an accepted socket's options, and writes its peer's address as gRPC does. The counter says
 * whether the socket needs a relay even without TLS. */
void prepare_client_socket(int socket, char out_address[PEER_NAME_BYTES],
                           struct byte_counter *out_counter);

/* Each is false if there are no descriptors left. `client_socket` stays the caller's. */
bool handover_directly(int client_socket, const char *address, struct handover *out_handover);
bool handover_through_relay(struct handover *out_handover);

/* For any thread. */
int64_t byte_counter_read(const struct byte_counter *counter, int socket);

/* The same, for one thread only, which must call it at least once in each GiB. */
int64_t byte_counter_advance(struct byte_counter *counter, int socket);

#endif
