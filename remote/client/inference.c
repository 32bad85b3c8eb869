/* A stateless job is a unary call for each part of its batch, and is pinned only to copy. A
 * stateful one is an exchange on its model's stream, and stays pinned until the reply: that way the
 * caller sees a success exactly if the server has changed the state. */
#include "client/inference.h"

#include "client/attempts.h"
#include "client/host.h"
#include "client/messages.h"

/* How long an abandoned stateful job waits to hear whether it ran. Ending the wait ends the state.
 * The server knows of a deadline and reports it, but whoever presses Ctrl-C must not be kept. */
#define GRACE_AFTER_DEADLINE_NS ELK_SECOND
#define GRACE_AFTER_ABORT_NS (100 * ELK_MILLISECOND)

struct elk_inference {
    elk_remote_model *model;
    bool stateful;
    elk_part part;
    elk_rpc *unary;
    int64_t sent_ns;
    int64_t abandoned_ns; /* when a stateful job noticed */
    elk_misses misses;
};

static elk_status check_job(void *context)
{
    const elk_inference *inference = context;
    return elk_host->job_check(inference->part.job);
}

static elk_status check_job_with_grace(void *context)
{
    elk_inference *inference = context;
    const elk_status status = check_job(inference);
    if (status == ELK_OK) return ELK_OK;
    if (!inference->abandoned_ns) inference->abandoned_ns = elk_now_ns();
    const int64_t grace_ns =
        status == ELK_DEADLINE_EXCEEDED ? GRACE_AFTER_DEADLINE_NS : GRACE_AFTER_ABORT_NS;
    return elk_now_ns() - inference->abandoned_ns < grace_ns ? ELK_OK : status;
}

static elk_rpc **call_of(elk_inference *inference)
{
    return inference->stateful ? &inference->model->stream : &inference->unary;
}

static elk_status ensure_call(elk_inference *inference)
{
    const elk_channel *channel = inference->model->channel;
    elk_rpc **call = call_of(inference);
    if (*call) return ELK_OK;
    if (inference->stateful)
        return elk_rpc_create(channel, ELK_METHOD(ELK_INFERENCE_SERVICE, "ModelStreamInfer"), true,
                              ELK_FOREVER, call);
    return elk_rpc_create(channel, ELK_METHOD(ELK_INFERENCE_SERVICE, "ModelInfer"), false,
                          inference->part.job->deadline_ns, call);
}

static void end_call(elk_inference *inference)
{
    elk_rpc_destroy(*call_of(inference));
    *call_of(inference) = NULL;
}

static elk_status send_part(elk_inference *inference)
{
    elk_part *part = &inference->part;
    part->count = (uint32_t)elk_min_size(part->job->batch - part->first, part->model->max_batch);
    grpc_byte_buffer *request;
    ELK_TRY(elk_host->job_pin(part->job));
    ELK_TRY(elk_part_write(part, &request));
    const elk_status status = ensure_call(inference);
    if (status == ELK_OK) {
        inference->misses.uploads = inference->model->uploads;
        inference->sent_ns = elk_now_ns();
        elk_rpc_send(*call_of(inference), request);
        if (!inference->stateful) elk_host->job_unpin(part->job);
    }
    grpc_byte_buffer_destroy(request);
    return status;
}

static elk_status explain_lost_state(elk_status status, const char *cause)
{
    return elk_fail(status,
                    "%s. The package's state was on the server, and is lost: reset_state() starts "
                    "again from the initial one",
                    cause);
}

/* A stream takes its state with it. Only the initial one can be had again. */
static elk_outcome lose_stream(elk_inference *inference, elk_outcome outcome)
{
    end_call(inference);
    if (inference->model->state == ELK_STATE_INITIAL) return outcome;
    inference->model->state = ELK_STATE_LOST;
    return elk_final(explain_lost_state(outcome.status, elk_last_error()));
}

static bool is_last(const elk_part *part)
{
    return part->first + part->count == part->job->batch;
}

static elk_outcome accept_reply(elk_inference *inference, grpc_byte_buffer *reply,
                                bool *out_refused)
{
    const elk_part *part = &inference->part;
    elk_arena arena = {0};
    elk_decoded response;
    elk_outcome outcome = elk_part_read(part, reply, &arena, &response, out_refused);
    if (outcome.status == ELK_OK && !inference->stateful)
        outcome.status = elk_host->job_pin(part->job);
    if (outcome.status == ELK_OK) elk_part_deliver(part, &response, inference->sent_ns);
    elk_arena_free(&arena);
    return outcome;
}

static elk_outcome receive_unary(elk_inference *inference)
{
    grpc_byte_buffer *reply = NULL;
    bool refused;
    elk_outcome outcome =
        elk_rpc_receive(inference->unary, (elk_waiter){check_job, inference}, &reply);
    if (outcome.status == ELK_OK) outcome = accept_reply(inference, reply, &refused);
    end_call(inference);
    return outcome;
}

static elk_outcome receive_on_stream(elk_inference *inference)
{
    elk_remote_model *model = inference->model;
    grpc_byte_buffer *reply = NULL;
    elk_outcome outcome =
        elk_rpc_receive(model->stream, (elk_waiter){check_job_with_grace, inference}, &reply);
    if (outcome.status != ELK_OK) return lose_stream(inference, outcome);
    bool refused;
    outcome = accept_reply(inference, reply, &refused);
    if (outcome.status == ELK_OK) {
        model->state = ELK_STATE_ON_STREAM;
    } else if (!refused) {
        /* The reply cannot be read, so the request may well have run. */
        return lose_stream(inference, outcome);
    } else if (outcome.remedy == ELK_REMEDY_UPLOAD) {
        /* The server has dropped the model, and the next attempt may go to another. */
        if (model->state != ELK_STATE_INITIAL) outcome.status = ELK_DEVICE_LOST;
        return lose_stream(inference, outcome);
    } else if (outcome.remedy == ELK_REMEDY_RECONNECT) {
        /* The stream is sound, and so is the state: it is the server's device that failed. */
        outcome.remedy = ELK_REMEDY_NONE;
    }
    return outcome;
}

static bool try_again(elk_inference *inference, elk_attempts *attempts, elk_outcome *outcome)
{
    if (outcome->remedy != ELK_REMEDY_UPLOAD) return elk_attempts_continue(attempts, outcome);
    *outcome = elk_remote_model_restore(inference->model, &inference->misses, attempts->waiter);
    return outcome->status == ELK_OK;
}

/* The part has been sent. */
static elk_outcome finish_part(elk_inference *inference)
{
    elk_attempts attempts = {.channel = inference->model->channel,
                             .waiter = {check_job, inference},
                             .room_deadline_ns = ELK_FOREVER};
    inference->misses.count = 0;
    for (;;) {
        elk_outcome outcome =
            inference->stateful ? receive_on_stream(inference) : receive_unary(inference);
        if (!try_again(inference, &attempts, &outcome)) return outcome;
        const elk_status status = send_part(inference);
        if (status != ELK_OK) return elk_final(status);
    }
}

elk_status elk_inference_begin(elk_job *job, elk_inference **out_inference)
{
    elk_remote_model *model = ELK_CONTAINER(job->program, elk_remote_model, base);
    if (model->state == ELK_STATE_LOST)
        return explain_lost_state(ELK_DEVICE_LOST, "an earlier request broke off");
    elk_inference *inference = malloc(sizeof *inference);
    if (!inference) return elk_out_of_memory();
    *inference = (elk_inference){.model = model,
                                 .stateful = model->base.description->summary.stateful,
                                 .part = {.job = job, .model = model}};
    const elk_status status = send_part(inference);
    if (status == ELK_OK)
        *out_inference = inference;
    else
        free(inference);
    return status;
}

elk_outcome elk_inference_finish(elk_inference *inference)
{
    elk_outcome outcome = finish_part(inference);
    while (outcome.status == ELK_OK && !is_last(&inference->part)) {
        inference->part.first += inference->part.count;
        outcome.status = send_part(inference);
        if (outcome.status == ELK_OK) outcome = finish_part(inference);
    }
    free(inference);
    return outcome;
}
