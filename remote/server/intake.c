/* Estimates what gRPC buffers for each client, and keeps the sum within a budget.
 *
 * A request's size is unknown until all of it is here. So the estimate for a connection is what has
 * been read from it, less the requests that have been handed over. Nobody says how much went with a
 * call that was dropped, so that counts until the remaining calls cannot be holding it: too low an
 * estimate would leave the choice to gRPC. */
#include "server/intake.h"

#include <grpc/support/alloc.h>

#include "server/clients.h"
#include "server/connections.h"

enum {
    WINDOW_MIB = 4, /* what flow control usually lets a call send before it is asked to */

    /* Generous allowances for headers, framing, TLS and pings, so that they never add up. */
    OVERHEAD_BYTES_A_REQUEST = 1024,
    REQUEST_BYTES_AN_OVERHEAD_BYTE = 128,
    OVERHEAD_BYTES_A_REVIEW = 64,
};

/* Loopback can fill the rest of the quota between two ordinary reviews. */
#define BUSY_REVIEW_NS (10 * MILLISECOND)

/* Allows for one busy connection: a window on each stream, and the messages being taken in. */
size_t intake_quota(const struct options *options)
{
    enum { MESSAGES = 3, LEAST_MIB = 256 };
    const int mib = WINDOW_MIB * options->max_streams + MESSAGES * options->max_message_mib;
    if ((size_t)mib > SIZE_MAX / MEBIBYTES(2)) return SIZE_MAX / 2;
    return MEBIBYTES(mib > LEAST_MIB ? mib : LEAST_MIB);
}

static int64_t lesser(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t largest_message(const struct server *server)
{
    return (int64_t)MEBIBYTES(server->options->max_message_mib);
}

static int64_t buffered(const struct connection *connection)
{
    return connection->read_bytes - connection->settled_bytes;
}

static void deduct(struct connection *connection, int64_t bytes)
{
    connection->settled_bytes += lesser(bytes, buffered(connection));
}

static void leave(struct call *call)
{
    call->connection->arriving_calls--;
    call->connection = NULL;
}

void intake_open(struct call *call)
{
    char *peer = grpc_call_get_peer(call->grpc);
    call->connection = connections_find(peer);
    gpr_free(peer);
    if (call->connection) call->connection->arriving_calls++;
}

void intake_note_receiving(struct call *call)
{
    if (call->connection) call->read_before_receiving = call->connection->read_bytes;
}

void intake_note_request(struct call *call, size_t bytes)
{
    if (!call->connection) return;
    const size_t overhead = OVERHEAD_BYTES_A_REQUEST + bytes / REQUEST_BYTES_AN_OVERHEAD_BYTE;
    deduct(call->connection, (int64_t)(bytes + overhead));
    if (!call_is_stream(call)) leave(call);
}

void intake_close(struct call *call)
{
    if (!call->connection) return;
    call->connection->dropped_a_call = true;
    leave(call);
}

static int64_t most_held_by(const struct call *call)
{
    const struct connection *connection = call->connection;
    int64_t bytes = call->receiving ? connection->read_bytes - call->read_before_receiving : 0;
    /* Or a quiet stream would be blamed for every call that was ever dropped beside it. Not always,
     * because gRPC 1.51 buffers a message of any size. */
    if (connection->dropped_a_call) bytes = lesser(bytes, largest_message(call->server));
    return bytes + (int64_t)MEBIBYTES(WINDOW_MIB);
}

/* Brings each connection's estimate up to date, and returns their sum. */
static int64_t estimate(const struct server *server)
{
    const struct call *call;
    LIST_FOREACH (call, &server->calls, link)
        if (call->connection) call->connection->possible_bytes += most_held_by(call);

    int count;
    int64_t total = 0;
    struct connection *connections = connections_list(&count);
    for (struct connection *each = connections; each < connections + count; each++) {
        const int64_t excess = buffered(each) - each->possible_bytes;
        deduct(each, excess > 0 ? excess : OVERHEAD_BYTES_A_REVIEW);
        total += buffered(each);
        each->possible_bytes = 0;
        each->dropped_a_call = false;
    }
    return total;
}

/* Choosing a call to refuse */

static void weigh_clients(struct server *server)
{
    struct client *client;
    LIST_FOREACH (client, &server->clients, link) client->arriving_bytes = 0;
    const struct call *call;
    LIST_FOREACH (call, &server->calls, link)
        if (call->connection && call->client)
            call->client->arriving_bytes +=
                buffered(call->connection) / call->connection->arriving_calls;
}

/* A call to a method for small requests has no client, so its connection stands for one. */
static const void *sender_of(const struct call *call)
{
    return call->client ? (const void *)call->client : call->connection;
}

static int64_t weight_of(const struct call *call)
{
    return call->client ? call->client->arriving_bytes : buffered(call->connection);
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
    LIST_FOREACH (call, &server->calls, link) {
        if (!call->connection || sender_of(call) == ignored_sender) continue;
        if (!best || weight_of(call) > weight_of(best) ||
            (weight_of(call) == weight_of(best) && cost_of_refusing(call) < cost_of_refusing(best)))
            best = call;
    }
    return best;
}

/* Among many heavy senders the leader is spared, or none of them would ever finish. */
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
    intake_close(call);
    call_end_now(call, &problem);
}

void intake_review(struct server *server, int64_t now_ns)
{
    /* The rest of the quota is for gRPC's spare buffers, and for errors of the estimate. */
    const int64_t budget = (int64_t)(intake_quota(server->options) / 3 * 2);
    int64_t total;
    while ((total = estimate(server)) > budget) {
        struct call *call = choose_call_to_refuse(server, budget);
        if (!call) break;
        refuse(call);
    }
    if (total > budget / 8) server_review_by(server, now_ns + BUSY_REVIEW_NS);
}
