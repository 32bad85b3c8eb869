/* Sums the connections' estimates of buffered bytes, and refuses calls while that is over budget.
 *
 * gRPC does not say how much it discarded with a dropped call. Those bytes stay in the estimate up
 * to what the remaining calls could be holding, since with too low an estimate gRPC would reach its
 * quota and end calls of any client. */
#include "server/transport/receive_budget.h"

#include "server/transport/call.h"
#include "server/transport/clients.h"

enum {
    WINDOW_MIB = 4, /* what flow control usually lets a call send before it is asked to */
    OVERHEAD_BYTES_PER_TICK = 64, /* so that pings never add up */
};

/* Loopback can fill the rest of the quota between two ordinary ticks. */
#define BUSY_TICK_NS (10 * ELK_MILLISECOND)

/* Allows for one busy connection: a window on each stream, and the messages being taken in. */
static size_t budget_of(const struct options *options)
{
    enum { MESSAGES = 3, LEAST_MIB = 256 };
    const int mib = WINDOW_MIB * options->max_streams + MESSAGES * options->max_message_mib;
    if ((size_t)mib > SIZE_MAX / MEBIBYTES(4)) return SIZE_MAX / 6;
    return MEBIBYTES(mib > LEAST_MIB ? mib : LEAST_MIB) / 3 * 2;
}

/* gRPC counts more than the estimate does, such as its spare buffers. With only half as much again,
 * a flood on a busy host reaches the quota, and gRPC ends another client's calls. */
size_t receive_budget_quota(const struct options *options)
{
    return budget_of(options) / 2 * 5;
}

static int64_t most_held_by(const struct call *call)
{
    const struct connection *connection = call->inflow.connection;
    const int64_t largest = (int64_t)MEBIBYTES(call->server->options->max_message_mib);
    int64_t bytes = call->receiving ? connection->received_bytes - call->inflow.received_before : 0;
    /* Otherwise a quiet stream would be blamed for every call that was dropped beside it. The cap
     * applies only then, because gRPC 1.51 buffers a message of any size. */
    if (connection->dropped_a_call && bytes > largest) bytes = largest;
    return bytes + (int64_t)MEBIBYTES(WINDOW_MIB);
}

static void start_estimate(struct connection *connection, void *unused)
{
    (void)unused;
    connection_update_count(connection);
    connection->possible_bytes = 0;
}

static void finish_estimate(struct connection *connection, void *total)
{
    const int64_t excess = inflow_buffered(connection) - connection->possible_bytes;
    inflow_deduct(connection, excess > 0 ? excess : OVERHEAD_BYTES_PER_TICK);
    connection->dropped_a_call = false;
    *(int64_t *)total += inflow_buffered(connection);
}

/* Brings each connection's estimate up to date, and returns their sum. */
static int64_t estimate(const struct server *server)
{
    connections_visit(server->connections, start_estimate, NULL);
    const struct call *call;
    FOR_EACH_ITEM (call, &server->calls, link)
        if (call->inflow.connection) call->inflow.connection->possible_bytes += most_held_by(call);
    int64_t total = 0;
    connections_visit(server->connections, finish_estimate, &total);
    return total;
}

/* Choosing a call to refuse */

static void weigh_clients(struct server *server)
{
    struct client *client;
    FOR_EACH_ITEM (client, &server->clients, link) client->arriving_bytes = 0;
    const struct call *call;
    FOR_EACH_ITEM (call, &server->calls, link)
        if (call->inflow.connection && call->client)
            call->client->arriving_bytes +=
                inflow_buffered(call->connection) / call->connection->open_inflows;
}

/* A call to a method for small requests has no client, so its connection stands for one. */
static const void *sender_of(const struct call *call)
{
    return call->client ? (const void *)call->client : call->connection;
}

static int64_t weight_of(const struct call *call)
{
    return call->client ? call->client->arriving_bytes : inflow_buffered(call->connection);
}

/* A stream may hold states, and a call that waits for its turn has sent the least. */
static int cost_of_refusing(const struct call *call)
{
    return call_is_stream(call) ? 2 : call->receiving;
}

/* The heaviest sender's cheapest call, or NULL. */
static struct call *find_heaviest(const struct server *server, const void *ignored_sender)
{
    struct call *call, *best = NULL;
    FOR_EACH_ITEM (call, &server->calls, link) {
        if (!call->inflow.connection || sender_of(call) == ignored_sender) continue;
        if (!best || weight_of(call) > weight_of(best) ||
            (weight_of(call) == weight_of(best) && cost_of_refusing(call) < cost_of_refusing(best)))
            best = call;
    }
    return best;
}

/* If several senders are about as heavy, the heaviest is spared, so that one of them finishes. */
static struct call *choose_call_to_refuse(struct server *server, int64_t budget)
{
    enum { COMPARABLE_WITHIN = 8 };
    weigh_clients(server);
    struct call *leader = find_heaviest(server, NULL);
    if (!leader || weight_of(leader) > budget / 3 * 2) return leader;
    struct call *second = find_heaviest(server, sender_of(leader));
    return second && weight_of(second) * COMPARABLE_WITHIN >= weight_of(leader) ? second : leader;
}

static void refuse(struct call *call)
{
    struct problem problem;
    (void)fail(&problem, ELK_QUEUE_FULL,
               "the server's receive buffers are full, and this client has about %lld bytes on "
               "their way in, which is more than its share; send less at once, or try again",
               (long long)weight_of(call));
    inflow_close(&call->inflow, true);
    call_end_now(call, &problem);
}

void receive_budget_enforce(struct server *server, int64_t now_ns)
{
    const int64_t budget = (int64_t)budget_of(server->options);
    int64_t total;
    while ((total = estimate(server)) > budget) {
        struct call *call = choose_call_to_refuse(server, budget);
        if (!call) break;
        refuse(call);
    }
    if (total > budget / 8) server_tick_by(server, now_ns + BUSY_TICK_NS);
}
