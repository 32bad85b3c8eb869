/* Sends a round of uploads, one after another, or waits for another job's round. */
#include "client/reupload.h"

static elk_reupload *reupload_of(elk_task *task)
{
    return ELK_CONTAINER(task, elk_reupload, task);
}

static void end_round(elk_reupload *self, elk_outcome outcome)
{
    self->file->uploading = false;
    self->on_done(self, outcome);
}

static void on_reply(elk_task *task);

/* `status` says whether the job is still wanted. */
static void attempt_upload(elk_reupload *self, elk_status status)
{
    if (status == ELK_OK) status = elk_asking_attempt(&self->asking, elk_loop_queue(self->loop));
    if (status == ELK_OK) {
        self->task.resume = on_reply;
        elk_loop_exchange(self->loop, &self->task, self->asking.rpc);
    } else {
        elk_asking_end(&self->asking);
        end_round(self, elk_final(status));
    }
}

static void after_pause(elk_task *task)
{
    attempt_upload(reupload_of(task), elk_waiter_check(task->waiter));
}

static void begin_upload(elk_reupload *self)
{
    const elk_served_file *file = self->file;
    const elk_status status =
        elk_asking_begin(&self->asking, file->channel, &file->upload_question);
    if (status == ELK_OK)
        attempt_upload(self, ELK_OK);
    else
        end_round(self, elk_final(status));
}

static void on_reply(elk_task *task)
{
    elk_reupload *self = reupload_of(task);
    elk_arena arena = {0};
    void *description;
    const elk_outcome outcome = elk_asking_read(&self->asking, &arena, &description);
    elk_arena_free(&arena);
    if (elk_attempts_continue(&self->asking.attempts, outcome.remedy)) {
        task->resume = after_pause;
        elk_loop_pause(self->loop, task, self->asking.attempts.pause_ns);
        return;
    }
    elk_asking_end(&self->asking);
    if (outcome.status == ELK_OK && --self->uploads_left > 0) {
        begin_upload(self);
        return;
    }
    if (outcome.status == ELK_OK) self->file->uploads++;
    end_round(self, outcome);
}

static void await_other_round(elk_task *task)
{
    elk_reupload *self = reupload_of(task);
    const elk_status status = elk_waiter_check(task->waiter);
    if (status == ELK_OK && self->file->uploading && self->file->uploads == self->uploads_seen) {
        task->resume = await_other_round;
        elk_loop_pause(self->loop, task, ELK_POLL_INTERVAL_NS);
    } else {
        self->on_done(self, elk_final(status));
    }
}

void elk_reupload_start(elk_reupload *reupload)
{
    elk_served_file *file = reupload->file;
    if (file->uploads != reupload->uploads_seen) {
        reupload->on_done(reupload, elk_final(ELK_OK));
        return;
    }
    const elk_status status =
        elk_served_file_plan_uploads(file, reupload->misses, &reupload->uploads_left);
    if (status != ELK_OK || reupload->uploads_left == 0) {
        reupload->misses++;
        reupload->on_done(reupload, elk_final(status));
    } else if (atomic_exchange(&file->uploading, true)) {
        await_other_round(&reupload->task);
    } else {
        reupload->misses++;
        begin_upload(reupload);
    }
}
