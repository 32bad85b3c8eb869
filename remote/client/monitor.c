/* Repeats ListPendingCalls while a call is overdue, which reaches each server in turn. Keepalive
 * pings are not enough, because gRPC or a proxy answers them for a server that is stuck. */
#include "client/monitor.h"

#include "client/question.h"
#include "wire/protocol.h"

/* As long as a ping may take. One question that goes unanswered leaves time for another. */
#define ANSWER_TIMEOUT_NS (ELK_SILENCE_LIMIT_NS / 2)
#define PAUSE_NS (20 * ELK_MILLISECOND)

static void ask(const elk_channel *channel, const Elkhorn__V1__ListPendingCallsRequest *request,
                elk_waiter waiter)
{
    const elk_question question = {.method = ELK_METHOD(ELK_REMOTE_SERVICE, "ListPendingCalls"),
                                   .request = &request->base,
                                   .reply_type = &elkhorn__v1__pending_calls__descriptor,
                                   .timeout_ns = ANSWER_TIMEOUT_NS,
                                   .once = true,
                                   .waiter = waiter};
    elk_arena arena = {0};
    void *reply = NULL;
    const elk_outcome outcome = elk_ask(channel, &question, &arena, &reply);
    elk_overdue_set_unreachable(channel->overdue, outcome.remedy == ELK_REMEDY_RECONNECT);
    const Elkhorn__V1__PendingCalls *pending = reply;
    if (outcome.status == ELK_OK && !pending->through_proxy && !channel->hides_servers) {
        elk_overdue_confirm(channel->overdue, pending->numbers, pending->n_numbers);
    } else if (outcome.status != ELK_DEVICE_LOST && outcome.status != ELK_DEADLINE_EXCEEDED) {
        /* A server that refuses the question may have any of them. So may another server behind a
         * balancer, which sends questions to the one that is least busy. */
        elk_overdue_confirm_all(channel->overdue);
    }
    elk_arena_free(&arena);
}

void elk_monitor_run(const elk_channel *channel, elk_waiter waiter)
{
    uint64_t numbers[ELK_MAX_CALL_NUMBERS];
    Elkhorn__V1__ListPendingCallsRequest request = ELKHORN__V1__LIST_PENDING_CALLS_REQUEST__INIT;
    request.numbers = numbers;
    while ((request.n_numbers =
                elk_overdue_await(channel->overdue, numbers, ELK_MAX_CALL_NUMBERS)) > 0) {
        ask(channel, &request, waiter);
        (void)elk_pause(waiter, PAUSE_NS);
    }
}
