/* What a running server holds.
 *
 * One thread, the event loop, owns all of it and needs no lock. The device's threads and the worker
 * only read `options` and `device`, and report back with event_post(). `connections` has a thread
 * and locks of its own. */
#ifndef ELK_SERVER_SERVER_H
#define ELK_SERVER_SERVER_H

#include <grpc/grpc.h>

#include "base/os/clock.h"
#include "server/options.h"
#include "server/support/worker.h"
#include "wire/names.h"

struct server {
    const struct options *options;
    elk_device *device;
    char instance[ELK_RANDOM_NAME_BYTES];
    struct worker worker;
    const struct method *methods; /* ending with one that has no path */
    struct connections *connections;
    grpc_server *grpc;
    grpc_completion_queue *queue;
    bool draining;
    int64_t next_tick_ns; /* when the loop next checks timeouts and health */

    elk_link calls; /* newest first, including those that have yet to arrive */
    int awaited_calls, admitted_calls;
    uint64_t arrived_calls;

    elk_link clients;
    size_t held_bytes; /* by all clients */

    elk_link models;
    elk_link names;

    elk_link states;
    int state_count;
};

static inline bool server_is_ready(const struct server *server)
{
    return !server->draining && elk_device_is_healthy(server->device);
}

/* Makes the next tick come by `time_ns`. A tick that comes sooner forgets this, so ask again. */
static inline void server_tick_by(struct server *server, int64_t time_ns)
{
    if (time_ns < server->next_tick_ns) server->next_tick_ns = time_ns;
}

/* Whether something that has waited since `since_ns` has waited too long. */
static inline bool server_has_waited(const struct server *server, int64_t since_ns, int64_t now_ns)
{
    return now_ns - since_ns > server->options->idle_seconds * ELK_SECOND;
}

#endif
