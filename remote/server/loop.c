/* Handles gRPC's events as they come. A tick, at least ten times a second, checks timeouts, health
 * and signals. */
#include "server/loop.h"

#include "server/inference/inference.h"
#include "server/inference/states.h"
#include "server/linux/process.h"
#include "server/transport/receive_budget.h"

#define TICK_NS (100 * ELK_MILLISECOND)

/* Calls that gRPC can hand over before the loop has seen the first of them. */
enum { AWAITED_CALLS = 16 };

struct loop {
    struct server *server;
    bool healthy;
    int64_t drain_deadline_ns;
    bool shut_down; /* gRPC has closed every connection; its address is that event's tag */
};

static void log_health(struct loop *loop)
{
    const bool healthy = elk_device_is_healthy(loop->server->device);
    if (healthy != loop->healthy) log_line("the device is %s", healthy ? "back" : "unhealthy");
    loop->healthy = healthy;
}

static void drain(struct loop *loop, int64_t now_ns)
{
    struct server *server = loop->server;
    if (!server->draining) {
        log_line("stopping");
        server->draining = true;
        loop->drain_deadline_ns = now_ns + server->options->drain_seconds * ELK_SECOND;
        connections_stop_accepting(server->connections);
        grpc_server_shutdown_and_notify(server->grpc, server->queue, &loop->shut_down);
    }
    /* With no call left, this closes the connections of clients that are slow to do so. */
    const bool idle = elk_list_empty(&server->calls);
    if (!loop->shut_down &&
        (idle || process_count_stop_signals() > 1 || now_ns >= loop->drain_deadline_ns))
        grpc_server_cancel_all_calls(server->grpc);
}

static void tick(struct loop *loop, int64_t now_ns)
{
    loop->server->next_tick_ns = now_ns + TICK_NS;
    if (process_count_stop_signals()) drain(loop, now_ns);
    log_health(loop);
    receive_budget_enforce(loop->server, now_ns);
    struct call *call;
    FOR_EACH_ITEM (call, &loop->server->calls, link) {
        struct inference *inference;
        FOR_EACH_ITEM (inference, &call->inferences, call_link)
            inference_limit_run_time(inference, now_ns);
        call_tick(call, now_ns);
    }
    states_expire(loop->server, now_ns);
}

/* Returns at the time of the next tick, or as soon as that time is brought forward. */
static void handle_events(struct loop *loop)
{
    struct server *server = loop->server;
    const int64_t until_ns = server->next_tick_ns;
    const gpr_timespec until = gpr_time_add(
        gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(until_ns - elk_now_ns(), GPR_TIMESPAN));
    do {
        while (!server->draining && server->awaited_calls < AWAITED_CALLS && call_await(server)) {
        }
        const grpc_event event = grpc_completion_queue_next(server->queue, until, NULL);
        if (event.type != GRPC_OP_COMPLETE) return;
        if (event.tag == &loop->shut_down)
            loop->shut_down = true;
        else
            event_handle(event.tag, event.success);
    } while (server->next_tick_ns == until_ns && elk_now_ns() < until_ns);
}

void loop_run(struct server *server)
{
    struct loop loop = {.server = server, .healthy = true};
    while (!loop.shut_down || !elk_list_empty(&server->calls)) {
        tick(&loop, elk_now_ns());
        handle_events(&loop);
    }
    states_expire(server, ELK_FOREVER);
}
