/* What a running server holds.
 *
 * One thread, the event loop, owns all of it and needs no lock. The device's threads and the worker
 * only read `options` and `device`, and report back with event_post(). */
#ifndef ELK_SERVER_SERVER_H
#define ELK_SERVER_SERVER_H

#include <grpc/grpc.h>
#include <sys/queue.h>

#include "server/options.h"
#include "server/worker.h"
#include "wire/names.h"

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

struct server {
    const struct options *options;
    elk_device *device;
    char instance[ELK_RANDOM_NAME_BYTES];
    struct worker worker;
    grpc_server *grpc;
    grpc_completion_queue *queue;
    bool draining;
    int64_t review_ns; /* when the loop next looks at what depends on time */

    LIST_HEAD(, call) calls; /* with those that wait for a client */
    int awaited_calls, admitted_calls;
    uint64_t arrived_calls;

    LIST_HEAD(, client) clients;
    size_t held_bytes; /* by all clients */

    TAILQ_HEAD(, model) models;
    TAILQ_HEAD(, served_name) names;

    LIST_HEAD(, state) states;
    int state_count;
};

static inline bool server_is_ready(const struct server *server)
{
    return !server->draining && elk_device_is_healthy(server->device);
}

/* Brings the next review forward. Ask again at that one, if it came too soon. */
static inline void server_review_by(struct server *server, int64_t time_ns)
{
    if (time_ns < server->review_ns) server->review_ns = time_ns;
}

/* Whether something that has waited since `since_ns` has waited too long. */
static inline bool server_has_waited(const struct server *server, int64_t since_ns, int64_t now_ns)
{
    return now_ns - since_ns > server->options->idle_seconds * SECOND;
}

#endif
