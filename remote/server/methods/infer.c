/* ModelInfer and ModelStreamInfer: sending the replies of a call's inferences. */
#include "server/inference/inference.h"
#include "server/inference/replies.h"
#include "server/methods/methods.h"
#include "server/transport/clients.h"

/* Requests of one stream that may be pending or unsent: enough to keep a pool of devices busy. */
enum { READ_AHEAD = 16 };

/* How long a sequence's failure is kept back, to see whether later requests are on their way. */
#define FAILURE_HOLD_NS (20 * ELK_MILLISECOND)

/* A reply counts as in time if a quarter of its call's timeout is left, clamped to this range. */
#define LEAST_MARGIN_NS (5 * ELK_MILLISECOND)
#define MOST_MARGIN_NS (250 * ELK_MILLISECOND)

static struct inference *first_inference(const struct call *call)
{
    return FIRST_ITEM(&call->inferences, struct inference, call_link);
}

/* A failure leaves a sequence usable only if its client has sent no later request, which would have
 * assumed that this one ran. So the reply waits briefly, for any that are still on their way. */
static bool is_held_back(struct inference *inference)
{
    if (inference->problem.status == ELK_OK || !inference_may_lose_state(inference)) return false;
    const int64_t now_ns = elk_now_ns();
    if (!inference->held_until_ns) inference->held_until_ns = now_ns + FAILURE_HOLD_NS;
    if (now_ns >= inference->held_until_ns) return false;
    server_tick_by(inference->call->server, inference->held_until_ns);
    return true;
}

/* The caller's deadline passes before the server's, and gRPC does not report a late reply. */
static bool beats_deadline(const struct inference *inference)
{
    const int64_t deadline_ns = inference->call->deadline_ns;
    int64_t margin_ns = (deadline_ns - inference->arrived_ns) / 4;
    if (margin_ns < LEAST_MARGIN_NS) margin_ns = LEAST_MARGIN_NS;
    if (margin_ns > MOST_MARGIN_NS) margin_ns = MOST_MARGIN_NS;
    return deadline_ns - elk_now_ns() > margin_ns;
}

static void drop_inferences(struct call *call)
{
    for (struct inference *each = first_inference(call), *next; each; each = next) {
        next = NEXT_ITEM(&call->inferences, each, call_link);
        if (each->done) {
            inference_conclude(each, each->replied && !call->cancelled, false);
            inference_destroy(each);
        } else {
            inference_abort(each);
        }
    }
}

static void send_only_reply(struct call *call, struct inference *inference)
{
    if (inference->problem.status != ELK_OK) {
        call_finish(call, &inference->problem);
        inference_conclude(inference, true, false);
        return;
    }
    grpc_byte_buffer *reply = reply_write_success(inference, 0);
    inference->replied = reply != NULL;
    if (inference->state && !beats_deadline(inference)) inference_conclude(inference, false, false);
    call_reply(call, reply);
}

/* An inference lasts until its reply has left, so unread replies count against a client's memory.
 */
void advance_infer(struct call *call)
{
    struct inference *inference = first_inference(call);
    if (call->over)
        drop_inferences(call);
    else if (inference && inference->done && !call->finishing && !is_held_back(inference))
        send_only_reply(call, inference);
}

/* What the call's pending requests, and one more like them, may yet be charged for outputs whose
 * sizes are unknown. */
static uint64_t possible_output_bytes(const struct call *call)
{
    uint64_t bytes = 0;
    const struct inference *each;
    FOR_EACH_ITEM (each, &call->inferences, call_link)
        if (!each->done && !each->refused && each->step.has_inputs &&
            !each->operands.has_known_outputs)
            bytes += max_tensor_bytes(call->server->options);
    return bytes ? bytes + max_tensor_bytes(call->server->options) : 0;
}

/* A stream stops reading before it would exceed its client's share of the queue or of memory. One
 * whose only request has failed always reads on, to learn whether another was sent after it. */
static bool may_read_ahead(const struct call *call)
{
    const struct inference *first = first_inference(call);
    if (!first || (call->inference_count == 1 && first->held_until_ns)) return true;
    return call->inference_count < READ_AHEAD &&
           call->inference_count < call->server->options->max_client_pending &&
           client_has_room(call->client, first->charged_bytes + possible_output_bytes(call));
}

static void send_next_reply(struct call *call)
{
    struct inference *first = first_inference(call);
    if (first && first->replied) {
        struct inference *sent = first;
        first = NEXT_ITEM(&call->inferences, sent, call_link);
        inference_destroy(sent);
    }
    if (!first || !first->done || is_held_back(first)) return;
    first->replied = true;
    if (first->problem.status == ELK_OK) {
        call_send(call, reply_write_success(first, ELK_FIELD_STREAM_RESPONSE));
        return;
    }
    inference_conclude(first, true, !call->input_ended && !may_read_ahead(call));
    call_log_problem(call, &first->problem);
    call_send(call, reply_write_stream_failure(first));
}

void advance_stream_infer(struct call *call)
{
    if (call->over) {
        drop_inferences(call);
        states_end_stream(call);
        return;
    }
    if (!call->finishing && !call->sending) send_next_reply(call);
    if (call->finishing) return;

    if (!call->input_ended && !call->server->draining) {
        if (!call->receiving && may_read_ahead(call)) call_receive(call);
    } else if (call->inference_count == 0) {
        if (call->input_ended)
            call_finish(call, NULL);
        else
            call_finish_for_shutdown(call);
    }
}
