/* Sends a job's parts one after another, and repeats those that fail while that may help.
 *
 * A stateless job is a unary call for each part of its batch, and is pinned only to copy. A
 * stateful one is an exchange on its model's stream, and stays pinned until the reply: that way the
 * caller sees a success exactly if the server has changed the state. */
#include "client/inference.h"

#include "client/host.h"
#include "client/messages.h"
#include "client/reupload.h"

/* How long an abandoned stateful job waits to hear whether it ran. Ending the wait ends the state.
 * The server knows of a deadline and reports it, but whoever presses Ctrl-C must not be kept. */
#define GRACE_AFTER_DEADLINE_NS ELK_SECOND
#define GRACE_AFTER_ABORT_NS (100 * ELK_MILLISECOND)

/* Belongs to one thread at a time, or to the loop while `task` or `reupload` waits. */
typedef struct elk_inference {
    elk_task task;
    elk_loop *loop;
    elk_inference_done on_done;
    elk_remote_model *model;
    bool stateful;
    int64_t abandoned_ns; /* when a stateful job noticed */
    uint32_t most_items;  /* in a part */

    /* The current part. */
    elk_part part;
    elk_rpc *unary;
    int64_t sent_ns;
    elk_attempts attempts;
    elk_reupload reupload;
} elk_inference;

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
    const elk_channel *channel = inference->model->file->channel;
    grpc_completion_queue *queue = elk_loop_queue(inference->loop);
    elk_rpc **call = call_of(inference);
    if (*call) return ELK_OK;
    if (inference->stateful)
        return elk_rpc_create(channel, queue, ELK_METHOD(ELK_INFERENCE_SERVICE, "ModelStreamInfer"),
                              true, ELK_FOREVER, call);
    return elk_rpc_create(channel, queue, ELK_METHOD(ELK_INFERENCE_SERVICE, "ModelInfer"), false,
                          inference->part.job->deadline_ns, call);
}

static void end_call(elk_inference *inference)
{
    elk_rpc_destroy(*call_of(inference));
    *call_of(inference) = NULL;
}

static void on_reply(elk_task *task);

/* After a success, `inference` is the loop's and may already have been freed. */
static elk_status send_part(elk_inference *inference)
{
    elk_part *part = &inference->part;
    grpc_byte_buffer *request;
    ELK_TRY(elk_host->job_pin(part->job));
    ELK_TRY(elk_part_write(part, &request));
    const elk_status status = ensure_call(inference);
    if (status == ELK_OK) elk_rpc_prepare(*call_of(inference), request);
    grpc_byte_buffer_destroy(request);
    ELK_TRY(status);
    if (!inference->stateful) elk_host->job_unpin(part->job);

    inference->reupload.uploads_seen = inference->model->file->uploads;
    inference->sent_ns = elk_now_ns();
    inference->task.waiter.check = inference->stateful ? check_job_with_grace : check_job;
    inference->task.resume = on_reply;
    elk_loop_exchange(inference->loop, &inference->task, *call_of(inference));
    return ELK_OK;
}

/* Moves on to the items after the current part. False if there are none. */
static bool begin_next_part(elk_inference *inference)
{
    elk_part *part = &inference->part;
    part->first += part->count;
    part->count = (uint32_t)elk_min_size(part->job->batch - part->first, inference->most_items);
    inference->attempts =
        (elk_attempts){.channel = inference->model->file->channel, .room_deadline_ns = ELK_FOREVER};
    inference->reupload.misses = 0;
    return part->count > 0;
}

static elk_status explain_lost_state(elk_status status, const char *cause)
{
    return elk_fail(status,
                    "%s. The package's state was on the server, and is lost: reset_state() starts "
                    "again from the initial one",
                    cause);
}

/* Ending a stream loses its state, which matters unless that was the initial one. */
static elk_outcome drop_stream(elk_inference *inference, elk_outcome outcome)
{
    end_call(inference);
    if (inference->model->state == ELK_STATE_INITIAL) return outcome;
    inference->model->state = ELK_STATE_LOST;
    return elk_final(explain_lost_state(outcome.status, elk_last_error()));
}

static elk_outcome accept_reply(elk_inference *inference, grpc_byte_buffer *reply,
                                bool *out_refused)
{
    const elk_part *part = &inference->part;
    elk_arena arena = {0};
    elk_response response;
    elk_outcome outcome = elk_part_read(part, reply, &arena, &response);
    *out_refused = response.is_refusal;
    if (outcome.status == ELK_OK && !inference->stateful)
        outcome.status = elk_host->job_pin(part->job);
    if (outcome.status == ELK_OK)
        outcome.status = elk_part_deliver(part, &response, inference->sent_ns);
    elk_arena_free(&arena);
    return outcome;
}

static elk_outcome receive_unary(elk_inference *inference)
{
    grpc_byte_buffer *reply = NULL;
    bool refused;
    elk_outcome outcome = elk_rpc_result(inference->unary, &reply);
    if (outcome.status == ELK_OK) outcome = accept_reply(inference, reply, &refused);
    end_call(inference);
    return outcome;
}

static elk_outcome receive_on_stream(elk_inference *inference)
{
    elk_remote_model *model = inference->model;
    grpc_byte_buffer *reply = NULL;
    elk_outcome outcome = elk_rpc_result(model->stream, &reply);
    if (outcome.status != ELK_OK) return drop_stream(inference, outcome);
    bool refused;
    outcome = accept_reply(inference, reply, &refused);
    if (outcome.status == ELK_OK) {
        model->state = ELK_STATE_ON_STREAM;
    } else if (!refused) {
        /* The reply cannot be read or delivered, and the request may well have run. */
        return drop_stream(inference, outcome);
    } else if (outcome.remedy == ELK_REMEDY_UPLOAD) {
        /* The server has dropped the model, and the next attempt may go to another. */
        if (model->state != ELK_STATE_INITIAL) outcome.status = ELK_DEVICE_LOST;
        return drop_stream(inference, outcome);
    } else if (outcome.remedy == ELK_REMEDY_RECONNECT) {
        /* The stream is sound, and so is the state: it is the server's device that failed. */
        outcome.remedy = ELK_REMEDY_NONE;
    }
    return outcome;
}

static void finish(elk_inference *inference, elk_outcome outcome)
{
    const elk_inference_done on_done = inference->on_done;
    elk_job *job = inference->part.job;
    free(inference);
    on_done(job, outcome);
}

static void send_or_finish(elk_inference *inference)
{
    const elk_status status = send_part(inference);
    if (status != ELK_OK) finish(inference, elk_final(status));
}

/* If the job has been abandoned meanwhile, it cannot be pinned, and ends here. */
static void after_pause(elk_task *task)
{
    send_or_finish(ELK_CONTAINER(task, elk_inference, task));
}

static void after_reupload(elk_reupload *reupload, elk_outcome outcome)
{
    elk_inference *inference = ELK_CONTAINER(reupload, elk_inference, reupload);
    if (outcome.status == ELK_OK)
        send_or_finish(inference);
    else
        finish(inference, outcome);
}

static void on_reply(elk_task *task)
{
    elk_inference *inference = ELK_CONTAINER(task, elk_inference, task);
    const elk_outcome outcome =
        inference->stateful ? receive_on_stream(inference) : receive_unary(inference);
    if (outcome.status == ELK_OK && begin_next_part(inference)) {
        send_or_finish(inference);
    } else if (outcome.remedy == ELK_REMEDY_SEND_LESS && inference->part.count > 1) {
        /* The server's `max_batch` cannot allow for the lengths of strings. */
        inference->most_items = inference->part.count /= 2;
        send_or_finish(inference);
    } else if (outcome.remedy == ELK_REMEDY_UPLOAD) {
        elk_reupload_start(&inference->reupload);
    } else if (elk_attempts_continue(&inference->attempts, outcome.remedy)) {
        task->waiter.check = check_job;
        task->resume = after_pause;
        elk_loop_pause(inference->loop, task, inference->attempts.pause_ns);
    } else {
        finish(inference, outcome);
    }
}

elk_status elk_inference_start(elk_loop *loop, elk_job *job, elk_inference_done on_done)
{
    elk_remote_model *model = elk_remote_model_of(job->program);
    if (model->state == ELK_STATE_LOST)
        return explain_lost_state(ELK_DEVICE_LOST, "an earlier request broke off");
    elk_inference *inference = malloc(sizeof *inference);
    if (!inference) return elk_out_of_memory();
    *inference = (elk_inference){.task.waiter.context = inference,
                                 .loop = loop,
                                 .on_done = on_done,
                                 .model = model,
                                 .stateful = job->description->summary.stateful,
                                 .most_items = elk_route_of(job)->max_batch,
                                 .part = {.job = job, .model = model},
                                 .reupload = {.loop = loop,
                                              .file = model->file,
                                              .on_done = after_reupload,
                                              .task.waiter = {check_job, inference}}};
    begin_next_part(inference);
    const elk_status status = send_part(inference);
    if (status != ELK_OK) free(inference);
    return status;
}
