/* Confirms overdue calls with a call that the server itself must answer. Keepalive pings cannot do
 * that, because gRPC or a proxy answers them for a server that is stuck. */
#include "client/monitor.h"

#include "client/attempts.h"
#include "wire/protocol.h"

/* As long as a ping may take. One question that goes unanswered leaves time for another. */
#define ANSWER_TIMEOUT_NS (ELK_SILENCE_LIMIT_NS / 2)
#define PAUSE_NS (20 * ELK_MILLISECOND)

static void ask(const elk_channel *channel, elk_waiter waiter)
{
    const Inference__ServerLiveRequest request = INFERENCE__SERVER_LIVE_REQUEST__INIT;
    const elk_question question = {.method = ELK_METHOD(ELK_INFERENCE_SERVICE, "ServerLive"),
                                   .request = &request.base,
                                   .reply_type = &inference__server_live_response__descriptor,
                                   .timeout_ns = ANSWER_TIMEOUT_NS,
                                   .once = true,
                                   .waiter = waiter};
    elk_arena arena = {0};
    void *reply = NULL;
    const elk_outcome outcome = elk_ask(channel, &question, &arena, &reply);
    elk_overdue_set_unreachable(channel->overdue, outcome.remedy == ELK_REMEDY_RECONNECT);
    /* A server that refuses the question, being full for one, is answering too. */
    if (outcome.status != ELK_DEVICE_LOST && outcome.status != ELK_DEADLINE_EXCEEDED)
        elk_overdue_confirm_all(channel->overdue);
    elk_arena_free(&arena);
}

void elk_monitor_run(const elk_channel *channel, elk_waiter waiter)
{
    while (elk_overdue_await(channel->overdue)) {
        ask(channel, waiter);
        (void)elk_pause(waiter, PAUSE_NS);
    }
}
