/* Asks a question, repeats it while that may help, and decodes the reply. */
#include "client/question.h"

#include "wire/transport.h"

#define QUESTION_TIMEOUT_NS (20 * ELK_SECOND)
#define QUESTION_ROOM_NS (5 * ELK_SECOND)

static int64_t timeout_of(const elk_question *question)
{
    return question->timeout_ns ? question->timeout_ns : QUESTION_TIMEOUT_NS;
}

elk_status elk_asking_begin(elk_asking *asking, const elk_channel *channel,
                            const elk_question *question)
{
    *asking = (elk_asking){
        .question = question,
        .attempts = {.channel = channel, .room_deadline_ns = elk_deadline_in(QUESTION_ROOM_NS)},
        .request = elk_wire_write(&(elk_outgoing){.message = question->request})};
    return asking->request ? ELK_OK : elk_out_of_memory();
}

elk_status elk_asking_attempt(elk_asking *asking, grpc_completion_queue *queue)
{
    asking->deadline_ns = elk_deadline_in(timeout_of(asking->question));
    ELK_TRY(elk_rpc_create(asking->attempts.channel, queue, asking->question->method, false,
                           asking->deadline_ns, &asking->rpc));
    elk_rpc_prepare(asking->rpc, asking->request);
    return ELK_OK;
}

elk_outcome elk_asking_read(elk_asking *asking, elk_arena *arena, void **out_reply)
{
    const elk_channel *channel = asking->attempts.channel;
    grpc_byte_buffer *reply = NULL;
    elk_outcome outcome = elk_rpc_result(asking->rpc, &reply);
    if (outcome.status == ELK_OK) {
        elk_decoded decoded;
        const char *problem =
            elk_wire_read(reply, asking->question->reply_type, 0, arena, &decoded);
        if (problem)
            outcome.status = elk_rpc_bad_reply(channel, problem);
        else
            *out_reply = decoded.message;
    } else if (outcome.status == ELK_DEADLINE_EXCEEDED && elk_now_ns() >= asking->deadline_ns) {
        outcome.status = elk_fail(ELK_DEVICE_LOST, "%s did not answer in %lld s", channel->uri,
                                  (long long)(timeout_of(asking->question) / ELK_SECOND));
    }
    elk_rpc_destroy(asking->rpc);
    asking->rpc = NULL;
    return outcome;
}

void elk_asking_end(elk_asking *asking)
{
    grpc_byte_buffer_destroy(asking->request);
}

elk_status elk_pause(elk_waiter waiter, int64_t duration_ns)
{
    const int64_t end_ns = elk_deadline_in(duration_ns);
    do {
        elk_sleep_until(elk_earlier(end_ns, elk_deadline_in(ELK_POLL_INTERVAL_NS)));
        ELK_TRY(elk_waiter_check(waiter));
    } while (elk_now_ns() < end_ns);
    return ELK_OK;
}

/* `queue` is this RPC's alone. */
static void exchange(elk_rpc *rpc, grpc_completion_queue *queue, elk_waiter waiter)
{
    do {
        if (!elk_rpc_start_batch(rpc, rpc)) continue;
        while (!elk_rpc_next_tag(queue, elk_deadline_in(ELK_POLL_INTERVAL_NS)))
            elk_rpc_poll(rpc, waiter);
    } while (!elk_rpc_end_batch(rpc));
}

static elk_outcome ask_until_final(elk_asking *asking, grpc_completion_queue *queue,
                                   elk_arena *arena, void **out_reply)
{
    const elk_question *question = asking->question;
    elk_status status;
    while ((status = elk_asking_attempt(asking, queue)) == ELK_OK) {
        exchange(asking->rpc, queue, question->waiter);
        const elk_outcome outcome = elk_asking_read(asking, arena, out_reply);
        if (question->once || !elk_attempts_continue(&asking->attempts, outcome.remedy))
            return outcome;
        status = elk_pause(question->waiter, asking->attempts.pause_ns);
        if (status != ELK_OK) break;
    }
    return elk_final(status);
}

elk_outcome elk_ask(const elk_channel *channel, const elk_question *question, elk_arena *arena,
                    void **out_reply)
{
    elk_asking asking;
    const elk_status status = elk_asking_begin(&asking, channel, question);
    if (status != ELK_OK) return elk_final(status);
    grpc_completion_queue *queue = grpc_completion_queue_create_for_next(NULL);
    const elk_outcome outcome = ask_until_final(&asking, queue, arena, out_reply);
    grpc_completion_queue_destroy(queue);
    elk_asking_end(&asking);
    return outcome;
}
