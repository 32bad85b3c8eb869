/* ModelInfer and ModelStreamInfer: sending the replies of a call's inferences. */
#include "server/clients.h"
#include "server/inference.h"
#include "server/methods.h"
#include "server/replies.h"

/* Requests of one stream that may be pending or unsent: enough to keep a pool of devices busy. */
enum { READ_AHEAD = 16 };

/* How long a sequence's failure is kept back, to see whether later requests are on their way. */
#define FAILURE_HOLD_NS (20 * MILLISECOND)

/* A reply needs a quarter of its call's time to be sure of beating the deadline, within these. */
#define LEAST_MARGIN_NS (5 * MILLISECOND)
#define MOST_MARGIN_NS (250 * MILLISECOND)

/* A caller that waits for each reply may go on after a failure. One that has sent more has counted
 * on a step that did not happen. A quick failure could leave before those requests arrive. */
static bool is_held_back(struct inference *inference)
{
    if (inference->problem.status == ELK_OK || !inference_has_state_at_stake(inference))
        return false;
    const int64_t now_ns = elk_now_ns();
    if (!inference->held_until_ns) inference->held_until_ns = now_ns + FAILURE_HOLD_NS;
    if (now_ns >= inference->held_until_ns) return false;
    server_review_by(inference->call->server, inference->held_until_ns);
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
    for (struct inference *each = TAILQ_FIRST(&call->inferences), *next; each; each = next) {
        next = TAILQ_NEXT(each, call_link);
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

/* An inference lasts until its reply has left, so that a client that does not read keeps paying. */
void advance_infer(struct call *call)
{
    struct inference *inference = TAILQ_FIRST(&call->inferences);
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
    TAILQ_FOREACH (each, &call->inferences, call_link)
        if (!each->done && !each->refused && each->step.has_inputs &&
            !each->operands.has_known_outputs)
            bytes += max_tensor_bytes(call->server->options);
    return bytes ? bytes + max_tensor_bytes(call->server->options) : 0;
}

/* A lone stream is held back before it would overrun its client's share of the queue or memory. A
 * lone failure takes nothing from the queue, and has to know whether it was followed. */
static bool may_read_ahead(const struct call *call)
{
    const struct inference *first = TAILQ_FIRST(&call->inferences);
    if (!first || (call->inference_count == 1 && first->held_until_ns)) return true;
    return call->inference_count < READ_AHEAD &&
           call->inference_count < call->server->options->max_client_pending &&
           client_has_room(call->client, first->charged_bytes + possible_output_bytes(call));
}

static void send_next_reply(struct call *call)
{
    struct inference *first = TAILQ_FIRST(&call->inferences);
    if (first && first->replied) {
        struct inference *sent = first;
        first = TAILQ_NEXT(sent, call_link);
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
