/* Watches connections by standing in for three functions of the C library that gRPC calls.
 *
 * gRPC has no hook for either job. Version 1.51 has no limit on connections, and once it has run
 * out of descriptors it never accepts again. No version says whose messages fill its buffers. */
#include "server/connections.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

/* The symbol has the C library's name, and the function does not, as the library declares it with
 * types of its own. */
#define STANDS_IN_FOR(symbol) __asm__(symbol) __attribute__((visibility("default")))

int accept_within_limit(int listener, void *peer, socklen_t *peer_size, int flags)
    STANDS_IN_FOR("accept4");
int get_distinct_peer_name(int descriptor, void *peer, socklen_t *peer_size)
    STANDS_IN_FOR("getpeername");
ssize_t receive_and_count(int descriptor, struct msghdr *message, int flags)
    STANDS_IN_FOR("recvmsg");

/* A peer on a Unix socket has no address. It gets this host, and its descriptor as a port. */
#define UNIX_HOST "local"

/* For the connection being refused, a device being reopened and the like. */
enum { SPARE_DESCRIPTORS = 16 };

/* The kernel hands out the lowest free descriptor, so a high number means that many are open, and
 * nothing needs to be counted. */
static atomic_int first_refused = INT_MAX;

static struct connection *table; /* by descriptor, up to first_refused */
static atomic_int used_entries;
static pthread_mutex_t peers_lock = PTHREAD_MUTEX_INITIALIZER; /* guards each host and port */

bool connections_limit(int count, struct problem *problem)
{
    struct rlimit allowed = {0};
    getrlimit(RLIMIT_NOFILE, &allowed);
    const struct rlimit raised = {allowed.rlim_max, allowed.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0) allowed = raised;

    int descriptor = 0, room = 0;
    for (; room < count && (rlim_t)descriptor + SPARE_DESCRIPTORS < allowed.rlim_cur; descriptor++)
        room += fcntl(descriptor, F_GETFD) < 0;
    if (room == 0)
        return fail_invalid(problem, "the limit on open files leaves no room for a connection");
    if (room < count)
        log_line("the limit on open files leaves room for %d connections, not %d", room, count);
    table = calloc((size_t)descriptor, sizeof *table);
    if (!table) return fail_out_of_memory(problem);
    atomic_store(&first_refused, descriptor);
    return true;
}

struct connection *connections_list(int *out_count)
{
    *out_count = used_entries;
    return table;
}

/* With peers_lock held. */
static struct connection *find(const char *host, long port)
{
    for (struct connection *each = table, *end = table + used_entries; each < end; each++)
        if (each->port == port && !strcmp(each->host, host)) return each;
    return NULL;
}

/* "ipv4:192.0.2.1:5", "ipv6:%5B::1%5D:5" with perhaps a zone, or "unix-abstract:local:5". */
struct connection *connections_find(const char *peer)
{
    static const char bracket[] = "%5B";
    const char *start = strchr(peer, ':'), *last_colon = strrchr(peer, ':');
    if (start == last_colon) return NULL;
    start++;
    const bool bracketed = !strncmp(start, bracket, strlen(bracket));
    if (bracketed) start += strlen(bracket);
    char host[INET6_ADDRSTRLEN] = "";
    const size_t length = strcspn(start, bracketed ? "%" : ":");
    if (length >= sizeof host) return NULL;
    memcpy(host, start, length);

    pthread_mutex_lock(&peers_lock);
    struct connection *found = find(host, strtol(last_colon + 1, NULL, 10));
    pthread_mutex_unlock(&peers_lock);
    return found;
}

/* Returns the port. Like gRPC, it shows an IPv4 peer of an IPv6 socket as IPv4. */
static long describe_peer(int descriptor, const void *peer, char out_host[INET6_ADDRSTRLEN])
{
    enum { MAPPED_IPV4_AT = 12 };
    const struct sockaddr_in *v4 = peer;
    const struct sockaddr_in6 *v6 = peer;
    if (v4->sin_family == AF_INET) {
        inet_ntop(AF_INET, &v4->sin_addr, out_host, INET6_ADDRSTRLEN);
        return ntohs(v4->sin_port);
    }
    if (v4->sin_family != AF_INET6) {
        snprintf(out_host, INET6_ADDRSTRLEN, UNIX_HOST);
        return descriptor;
    }
    if (IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr))
        inet_ntop(AF_INET, &v6->sin6_addr.s6_addr[MAPPED_IPV4_AT], out_host, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, &v6->sin6_addr, out_host, INET6_ADDRSTRLEN);
    return ntohs(v6->sin6_port);
}

static void record(int descriptor, const void *peer)
{
    char host[INET6_ADDRSTRLEN] = "";
    const long port = describe_peer(descriptor, peer, host);
    pthread_mutex_lock(&peers_lock);
    /* An earlier connection from the same port has closed, which nothing here is told. */
    struct connection *earlier = find(host, port);
    if (earlier) *earlier->host = '\0';
    struct connection *connection = &table[descriptor];
    memcpy(connection->host, host, sizeof host);
    connection->port = port;
    if (descriptor >= used_entries) used_entries = descriptor + 1;
    pthread_mutex_unlock(&peers_lock);
}

int accept_within_limit(int listener, void *peer, socklen_t *peer_size, int flags)
{
    const socklen_t room = peer_size ? *peer_size : 0;
    for (;;) {
        const int accepted = (int)syscall(SYS_accept4, listener, peer, peer_size, flags);
        const int limit = atomic_load(&first_refused);
        if (accepted < limit) {
            if (accepted >= 0 && limit != INT_MAX && room >= sizeof(struct sockaddr_in6))
                record(accepted, peer);
            return accepted;
        }
        close(accepted);
        if (peer_size) *peer_size = room;
    }
}

int get_distinct_peer_name(int descriptor, void *peer, socklen_t *peer_size)
{
    struct sockaddr_un *local = peer;
    const bool has_room = *peer_size >= sizeof *local;
    if (syscall(SYS_getpeername, descriptor, peer, peer_size) != 0) return -1;
    if (has_room && local->sun_family == AF_UNIX) {
        /* An abstract name, which starts with a NUL. */
        const int length =
            snprintf(local->sun_path, sizeof local->sun_path, "%c" UNIX_HOST ":%d", 0, descriptor);
        *peer_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + (size_t)length);
    }
    return 0;
}

ssize_t receive_and_count(int descriptor, struct msghdr *message, int flags)
{
    const ssize_t count = syscall(SYS_recvmsg, descriptor, message, flags);
    if (count > 0 && descriptor < used_entries) table[descriptor].read_bytes += count;
    return count;
}
