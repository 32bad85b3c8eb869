/* Pauses that double, and the bounds on them. */
#include "client/attempts.h"

#include "client/host.h"
#include "wire/transport.h"

#define FIRST_PAUSE_NS ELK_MILLISECOND
#define LONGEST_PAUSE_NS (50 * ELK_MILLISECOND)

/* Enough to connect to a server that is there; no attempt to outwait one that restarts. */
#define RECONNECT_PATIENCE_NS ELK_SECOND

#define QUESTION_TIMEOUT_NS (20 * ELK_SECOND)
#define QUESTION_ROOM_NS (5 * ELK_SECOND)

/* As many attempts as gRPC makes for a server that has gone. */
enum { MAX_SILENCES = 4 };

elk_status elk_pause(elk_waiter waiter, int64_t duration_ns)
{
    const int64_t end_ns = elk_deadline_in(duration_ns);
    do {
        elk_host->sleep_until(elk_earlier(end_ns, elk_deadline_in(ELK_POLL_INTERVAL_NS)));
        ELK_TRY(elk_waiter_check(waiter));
    } while (elk_now_ns() < end_ns);
    return ELK_OK;
}

static bool is_worth_waiting(elk_attempts *attempts, elk_remedy remedy)
{
    if (remedy == ELK_REMEDY_OTHER_SERVER) return ++attempts->silences < MAX_SILENCES;
    if (remedy != ELK_REMEDY_RECONNECT) {
        attempts->lost_deadline_ns = 0;
        return remedy == ELK_REMEDY_WAIT && elk_now_ns() < attempts->room_deadline_ns;
    }
    if (!attempts->lost_deadline_ns)
        attempts->lost_deadline_ns = elk_deadline_in(RECONNECT_PATIENCE_NS);
    if (elk_now_ns() >= attempts->lost_deadline_ns) return false;
    grpc_channel_reset_connect_backoff(attempts->channel->grpc);
    return true;
}

bool elk_attempts_continue(elk_attempts *attempts, elk_outcome *outcome)
{
    if (!is_worth_waiting(attempts, outcome->remedy)) return false;
    attempts->pause_ns = elk_earlier(2 * attempts->pause_ns + FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
    const elk_status status = elk_pause(attempts->waiter, attempts->pause_ns);
    if (status != ELK_OK) *outcome = elk_final(status);
    return status == ELK_OK;
}

static elk_outcome ask_once(const elk_channel *channel, const elk_question *question,
                            grpc_byte_buffer *request, elk_arena *arena, void **out_reply)
{
    const int64_t timeout_ns = question->timeout_ns ? question->timeout_ns : QUESTION_TIMEOUT_NS;
    const int64_t deadline_ns = elk_deadline_in(timeout_ns);
    elk_rpc *call;
    const elk_status created = elk_rpc_create(channel, question->method, false, deadline_ns, &call);
    if (created != ELK_OK) return elk_final(created);
    elk_rpc_send(call, request);

    grpc_byte_buffer *reply = NULL;
    elk_outcome outcome = elk_rpc_receive(call, question->waiter, &reply);
    if (outcome.status == ELK_OK) {
        elk_decoded decoded;
        const char *problem = elk_wire_read(reply, question->reply_type, 0, arena, &decoded);
        if (problem)
            outcome.status = elk_rpc_bad_reply(channel, problem);
        else
            *out_reply = decoded.message;
    } else if (outcome.status == ELK_DEADLINE_EXCEEDED && elk_now_ns() >= deadline_ns) {
        outcome.status = elk_fail(ELK_DEVICE_LOST, "%s did not answer in %lld s", channel->uri,
                                  (long long)(timeout_ns / ELK_SECOND));
    }
    elk_rpc_destroy(call);
    return outcome;
}

elk_outcome elk_ask(const elk_channel *channel, const elk_question *question, elk_arena *arena,
                    void **out_reply)
{
    grpc_byte_buffer *request = elk_wire_write(&(elk_outgoing){.message = question->request});
    if (!request) return elk_final(elk_out_of_memory());
    elk_attempts attempts = {.channel = channel,
                             .waiter = question->waiter,
                             .room_deadline_ns = elk_deadline_in(QUESTION_ROOM_NS)};
    elk_outcome outcome;
    do {
        outcome = ask_once(channel, question, request, arena, out_reply);
    } while (!question->once && elk_attempts_continue(&attempts, &outcome));
    grpc_byte_buffer_destroy(request);
    return outcome;
}
