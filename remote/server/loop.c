/* Handles events as they come, and at least ten times a second what depends on time or health. */
#include "server/loop.h"

#include <signal.h>

#include "server/inference.h"
#include "server/intake.h"
#include "server/states.h"

#define TICK_NS (100 * MILLISECOND)

/* Calls that gRPC can hand over before the loop has seen the first of them. */
enum { AWAITED_CALLS = 16 };

static atomic_int stop_signals;

static void count_signal(int number)
{
    (void)number;
    stop_signals++;
}

void loop_catch_signals(void)
{
    const struct sigaction stop = {.sa_handler = count_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGINT, &stop, NULL);
    signal(SIGPIPE, SIG_IGN);
}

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
        loop->drain_deadline_ns = now_ns + server->options->drain_seconds * SECOND;
        grpc_server_shutdown_and_notify(server->grpc, server->queue, &loop->shut_down);
    }
    /* With no call left, this closes the connections of clients that are slow to do so. */
    const bool idle = LIST_EMPTY(&server->calls);
    if (!loop->shut_down && (idle || stop_signals > 1 || now_ns >= loop->drain_deadline_ns))
        grpc_server_cancel_all_calls(server->grpc);
}

static void tick(struct loop *loop, int64_t now_ns)
{
    loop->server->review_ns = now_ns + TICK_NS;
    if (stop_signals) drain(loop, now_ns);
    log_health(loop);
    intake_review(loop->server, now_ns);
    struct call *call;
    LIST_FOREACH (call, &loop->server->calls, link) {
        struct inference *inference;
        TAILQ_FOREACH (inference, &call->inferences, call_link) inference_review(inference, now_ns);
        call_review(call, now_ns);
    }
    states_expire(loop->server, now_ns);
}

/* Returns at the time of the next review, or as soon as that time is brought forward. */
static void handle_events(struct loop *loop)
{
    struct server *server = loop->server;
    const int64_t until_ns = server->review_ns;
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
    } while (server->review_ns == until_ns && elk_now_ns() < until_ns);
}

void loop_run(struct server *server)
{
    struct loop loop = {.server = server, .healthy = true};
    while (!loop.shut_down || !LIST_EMPTY(&server->calls)) {
        tick(&loop, elk_now_ns());
        handle_events(&loop);
    }
    states_expire(server, ELK_FOREVER);
}
