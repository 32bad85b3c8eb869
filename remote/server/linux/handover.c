/* Socket options, byte counters, socket pairs, and the names that gRPC gives to peers. */
#include "server/linux/handover.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <grpc/grpc.h>
#include <limits.h>
#include <linux/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

/* How long sent data may go unacknowledged before the kernel closes the connection. */
enum { UNACKNOWLEDGED_MS = 10000 };

union peer_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

/* Like gRPC, it shows an IPv4 peer of an IPv6 socket as IPv4, and escapes brackets. */
static void name_ip_peer(const union peer_address *peer, char out_name[PEER_NAME_BYTES])
{
    enum { MAPPED_IPV4_AT = 12 };
    char host[INET6_ADDRSTRLEN] = "";
    const struct in6_addr *v6 = &peer->v6.sin6_addr;
    const bool is_v4 = peer->any.sa_family == AF_INET || IN6_IS_ADDR_V4MAPPED(v6);
    if (peer->any.sa_family == AF_INET)
        inet_ntop(AF_INET, &peer->v4.sin_addr, host, sizeof host);
    else if (is_v4)
        inet_ntop(AF_INET, &v6->s6_addr[MAPPED_IPV4_AT], host, sizeof host);
    else
        inet_ntop(AF_INET6, v6, host, sizeof host);
    snprintf(out_name, PEER_NAME_BYTES, is_v4 ? "ipv4:%s:%d" : "ipv6:%%5B%s%%5D:%d", host,
             ntohs(peer->v4.sin_port));
}

/* What the kernel does not report is 0. */
static struct tcp_info read_counters(int socket)
{
    struct tcp_info counters = {0};
    socklen_t size = sizeof counters;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &counters, &size);
    return counters;
}

/* A Unix socket has no counter. But the kernel lowers its peek offset by each byte that is read,
 * and gRPC never peeks. */
static bool reset_peek_offset(int socket)
{
    const int offset = INT_MAX;
    return setsockopt(socket, SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof offset) == 0;
}

static int64_t reported_by_socket(const struct byte_counter *counter, int socket)
{
    if (counter->method == COUNTED_BY_RELAY) return 0;
    if (counter->method == COUNTED_BY_TCP)
        return (int64_t)read_counters(socket).tcpi_bytes_received;
    int offset = INT_MAX;
    socklen_t size = sizeof offset;
    getsockopt(socket, SOL_SOCKET, SO_PEEK_OFF, &offset, &size);
    return INT_MAX - offset;
}

int64_t byte_counter_read(const struct byte_counter *counter, int socket)
{
    /* In this order, a reset in between cannot make the count too low. */
    const int64_t reported = reported_by_socket(counter, socket);
    return reported + counter->bytes;
}

int64_t byte_counter_advance(struct byte_counter *counter, int socket)
{
    const int64_t reported = reported_by_socket(counter, socket), total = reported + counter->bytes;
    if (counter->method == COUNTED_BY_PEEK_OFFSET && reported > INT_MAX / 2) {
        counter->bytes = total;
        reset_peek_offset(socket);
    }
    return total;
}

/* Newer versions than Debian's may give every Unix peer the same name. */
static bool grpc_names_peers_by_descriptor(void)
{
    enum { CORE_VERSION_OF_1_51 = 29 };
    return strtol(grpc_version_string(), NULL, 10) <= CORE_VERSION_OF_1_51;
}

void prepare_client_socket(int socket, char out_address[PEER_NAME_BYTES],
                           struct byte_counter *out_counter)
{
    union peer_address peer = {0};
    socklen_t size = sizeof peer;
    *out_counter = (struct byte_counter){.method = COUNTED_BY_RELAY};
    if (getpeername(socket, &peer.any, &size) != 0 || peer.any.sa_family == AF_UNIX) {
        snprintf(out_address, PEER_NAME_BYTES, "local:%d", socket);
        if (grpc_names_peers_by_descriptor() && reset_peek_offset(socket))
            out_counter->method = COUNTED_BY_PEEK_OFFSET;
        return;
    }
    name_ip_peer(&peer, out_address);
    const int yes = 1, timeout_ms = UNACKNOWLEDGED_MS;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms);

    /* The name of a peer with a zone is not predicted here. A kernel that keeps the counters has
     * counted the segments that opened the connection. */
    const bool has_zone = peer.any.sa_family == AF_INET6 && peer.v6.sin6_scope_id != 0;
    if (!has_zone && read_counters(socket).tcpi_segs_in > 0) out_counter->method = COUNTED_BY_TCP;
}

bool handover_directly(int client_socket, const char *address, struct handover *out_handover)
{
    const int copy = fcntl(client_socket, F_DUPFD_CLOEXEC, 0);
    *out_handover = (struct handover){.grpc_socket = copy, .relay_socket = -1};
    snprintf(out_handover->names[0], PEER_NAME_BYTES, "fd:%d", copy);
    snprintf(out_handover->names[1], PEER_NAME_BYTES, "%s", address);
    return copy >= 0;
}

bool handover_through_relay(struct handover *out_handover)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) return false;
    /* Binding to no name makes the kernel choose a free abstract one. Nothing can connect to it. */
    union peer_address own = {.any.sa_family = AF_UNIX};
    socklen_t size = sizeof own;
    if (bind(ends[1], &own.any, sizeof(sa_family_t)) != 0 ||
        getsockname(ends[1], &own.any, &size) != 0) {
        close(ends[0]);
        close(ends[1]);
        return false;
    }
    *out_handover = (struct handover){.grpc_socket = ends[0], .relay_socket = ends[1]};
    snprintf(out_handover->names[0], PEER_NAME_BYTES, "fd:%d", ends[0]);
    snprintf(out_handover->names[1], PEER_NAME_BYTES, "unix-abstract:%.32s",
             own.local.sun_path + 1);
    return true;
}
