/* Runs a job as a child request on another device. A parent's lock is taken before its child's. */
#include "runtime/composite.h"
#include "runtime/requests/dispatch.h"
#include "runtime/requests/submit.h"

static void copy_events(const elk_request *child, elk_job *job)
{
    for (size_t i = 0; i < child->timing.event_count; i++) {
        elk_timing_event event = child->events[i];
        if (event.plan_index >= 0) event.plan_index += child->first_step;
        elk_job_record(job, event);
    }
}

/* A child that has failed may still have a job, which owns its change. */
static void pass_state_change(elk_request *child, elk_request *parent)
    ELK_REQUIRES(parent->engine->lock)
{
    if (!parent->change || child->outcome != ELK_OK) return;
    elk_mutex_lock(&child->engine->lock);
    if (child->change) elk_state_add_part(parent->engine, parent->change, child->change);
    child->change = NULL;
    elk_mutex_unlock(&child->engine->lock);
}

static void on_child_complete(void *user_data, elk_request *child)
{
    elk_request *parent = child->parent;
    elk_mutex_lock(&parent->engine->lock);
    parent->child = NULL;
    elk_list_remove(&parent->forward_link);
    pass_state_change(child, parent);
    elk_mutex_unlock(&parent->engine->lock);
    copy_events(child, &parent->job);

    /* The other device may notice the deadline first. It is not to blame for it. */
    if (child->outcome != ELK_OK && elk_now_ns() >= parent->job.deadline_ns)
        elk_dispatch_abandon(parent, ELK_DEADLINE_EXCEEDED);
    child->on_return(user_data, elk_request_outcome(child));
}

static elk_status create_child(elk_request *parent, const elk_forwarding *forwarding,
                               elk_request **out_child)
{
    const elk_job *job = &parent->job;
    const elk_request_options options = {
        .size = sizeof options,
        .batch = forwarding->batch,
        .priority = job->priority,
        .timeout_ns = parent->options.timeout_ns, /* for messages: the deadline is set below */
        .flags = forwarding->flags,
        .prefill = job->prefill,
        .on_complete = on_child_complete,
        .user_data = forwarding->user_data,
    };
    const elk_operands operands = {.entry = forwarding->entry,
                                   .input_shapes = forwarding->input_shapes,
                                   .inputs = forwarding->inputs,
                                   .outputs = forwarding->outputs,
                                   .sizes_outputs = !forwarding->outputs};
    elk_request *child;
    ELK_TRY(elk_request_create(forwarding->package, &operands, &options, &child));
    elk_request_retain(parent);
    child->parent = parent;
    child->on_return = forwarding->on_return;
    child->place_output = forwarding->place_output;
    child->first_step = forwarding->first_step;
    child->job.deadline_ns = job->deadline_ns;
    child->job.transfer_timeout_ns = job->transfer_timeout_ns;
    child->job.execution_timeout_ns = job->execution_timeout_ns;
    *out_child = child;
    return ELK_OK;
}

elk_status elk_job_forward(elk_job *job, const elk_forwarding *forwarding)
{
    elk_request *parent = ELK_CONTAINER(job, elk_request, job), *child;
    ELK_TRY(create_child(parent, forwarding, &child));

    /* One hold of the lock, so that whoever abandons the parent either finds the child or
     * prevents it. */
    elk_mutex_lock(&parent->engine->lock);
    elk_mutex_lock(&child->engine->lock);
    const elk_status status = parent->abandoned
                                  ? elk_request_abandon_error(parent, parent->abandoned)
                                  : elk_request_queue(child);
    if (status == ELK_OK) {
        parent->child = child;
        elk_list_insert_before(&parent->engine->forwards, &parent->forward_link);
    }
    elk_mutex_unlock(&parent->engine->lock);
    if (status == ELK_OK)
        elk_dispatch_and_unlock(child->engine);
    else
        elk_mutex_unlock(&child->engine->lock);
    elk_request_release(child);
    return status;
}

/* Retained, or NULL. Those made since `before_ns` have been recalled and have come back. */
static elk_request *next_to_recall(elk_engine *engine, elk_job_filter is_wanted, void *user_data,
                                   int64_t before_ns)
{
    elk_request *found = NULL;
    elk_mutex_lock(&engine->lock);
    ELK_FOR_EACH (link, &engine->forwards) {
        elk_request *parent = ELK_CONTAINER(link, elk_request, forward_link);
        elk_engine_assume_same(engine, parent->engine);
        elk_request *child = parent->child;
        if (child->timing.created_ns < before_ns && !child->abandoned &&
            child->state != ELK_REQUEST_DONE && is_wanted(user_data, &parent->job)) {
            found = child;
            break;
        }
    }
    elk_request_retain(found);
    elk_mutex_unlock(&engine->lock);
    return found;
}

void elk_recall_jobs(elk_engine *engine, elk_job_filter is_wanted, void *user_data)
{
    const int64_t now_ns = elk_now_ns();
    for (elk_request *child; (child = next_to_recall(engine, is_wanted, user_data, now_ns));) {
        elk_request_abort(child);
        elk_request_release(child);
    }
}
