/* Limits connections by standing in for accept4(), which gRPC calls.
 *
 * gRPC 1.51 has no such limit and no hook for one, and once it has run out of descriptors it never
 * accepts again. The kernel hands out the lowest free descriptor, so a high number means that many
 * are open, and nothing needs to be counted. */
#include "server/connections.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For the connection being refused, a device being reopened and the like. */
enum { SPARE_DESCRIPTORS = 16 };

static atomic_int first_refused = INT_MAX;

bool connections_limit(int count, struct problem *problem)
{
    struct rlimit allowed = {0};
    getrlimit(RLIMIT_NOFILE, &allowed);
    const struct rlimit raised = {allowed.rlim_max, allowed.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0) allowed = raised;

    int descriptor = 0, room = 0;
    for (; room < count && (rlim_t)descriptor + SPARE_DESCRIPTORS < allowed.rlim_cur; descriptor++)
        room += fcntl(descriptor, F_GETFD) < 0;
    atomic_store(&first_refused, descriptor);
    if (room == 0)
        return fail_invalid(problem, "the limit on open files leaves no room for a connection");
    if (room < count)
        log_line("the limit on open files leaves room for %d connections, not %d", room, count);
    return true;
}

/* The symbol has the C library's name, and the function does not, as the library declares it with
 * types of its own. */
__attribute__((visibility("default"))) int
accept_within_limit(int listener, void *peer, socklen_t *peer_size, int flags) __asm__("accept4");

int accept_within_limit(int listener, void *peer, socklen_t *peer_size, int flags)
{
    const socklen_t room = peer_size ? *peer_size : 0;
    for (;;) {
        const int accepted = (int)syscall(SYS_accept4, listener, peer, peer_size, flags);
        if (accepted < atomic_load(&first_refused)) return accepted;
        close(accepted);
        if (peer_size) *peer_size = room;
    }
}
