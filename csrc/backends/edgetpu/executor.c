/* The queues and the two threads that move jobs through an Edge TPU. */
#include "backends/edgetpu/executor.h"

#include "backends/edgetpu/pass.h"
#include "base/interrupt.h"
#include "base/os/thread.h"

/* How soon an idle device's alarm or disappearance is noticed. */
#define WATCH_INTERVAL_NS (100 * ELK_MILLISECOND)

/* A brief hold lasts longer only if the device has stopped answering. */
#define LONGEST_BRIEF_HOLD_NS (500 * ELK_MILLISECOND)

/* The last place is for an urgent job. */
enum { MAX_TASKS = ELK_TPU_CAPACITY + 1 };

typedef enum hold { HOLD_NONE, HOLD_BRIEF, HOLD_LONG } hold;

/* A job in the pipeline. */
typedef struct task {
    elk_job *job; /* NULL if the slot is free */
    uint64_t arrival;
    size_t next_item; /* the first that no pass has taken */
    int passes;       /* under way */
    elk_error failure;
} task;

/* The place of one pass. */
typedef struct lane {
    task *task; /* NULL if the lane is free */
    elk_tpu_pass pass;
    elk_link link;
} lane;

struct elk_tpu_executor {
    elk_tpu_hardware *hardware;
    elk_thread_pool *pool;
    atomic_flag pool_in_use;
    elk_thread threads[2];
    size_t thread_count;

    elk_mutex lock; /* guards the rest, but for a pass, which is its current thread's */
    elk_condition host_wanted, hardware_wanted, hardware_free;
    task tasks[MAX_TASKS];
    lane lanes[ELK_TPU_PASSES];
    elk_link for_host, for_hardware;
    uint64_t arrivals;
    hold hold;
    int would_be_holders;
    lane *handed_over;       /* to the hardware thread in mid-request, with the hold */
    int64_t recovery_due_ns; /* as the last holder left it */
    bool stopping;
};

/* These need the lock. */

static void release_hold(elk_tpu_executor *pipeline)
{
    pipeline->hold = HOLD_NONE;
    pipeline->recovery_due_ns = elk_tpu_hardware_recovery_due(pipeline->hardware);
    if (pipeline->would_be_holders > 0)
        elk_condition_broadcast(&pipeline->hardware_free);
    else if (!elk_list_empty(&pipeline->for_hardware) || pipeline->recovery_due_ns != ELK_FOREVER)
        elk_condition_signal(&pipeline->hardware_wanted);
}

static bool can_hold(const elk_tpu_executor *pipeline)
{
    return pipeline->hold == HOLD_NONE && pipeline->would_be_holders == 0;
}

static lane *pop(elk_link *queue)
{
    if (elk_list_empty(queue)) return NULL;
    lane *first = ELK_CONTAINER(queue->next, lane, link);
    elk_list_remove(&first->link);
    return first;
}

static void queue_for_hardware(elk_tpu_executor *pipeline, lane *waiting)
{
    elk_list_insert_before(&pipeline->for_hardware, &waiting->link);
    elk_condition_signal(&pipeline->hardware_wanted);
}

static task *add_task(elk_tpu_executor *pipeline, elk_job *job)
{
    for (task *slot = pipeline->tasks; slot < pipeline->tasks + MAX_TASKS; slot++) {
        if (slot->job) continue;
        slot->job = job;
        slot->arrival = pipeline->arrivals++;
        slot->next_item = 0;
        slot->failure.status = ELK_OK;
        return slot;
    }
    return NULL;
}

static bool has_items_left(const task *candidate)
{
    return candidate->job && candidate->next_item < candidate->job->batch &&
           candidate->failure.status == ELK_OK;
}

/* An urgent job gets in between the passes of a long batch. */
static task *next_task(elk_tpu_executor *pipeline)
{
    task *best = NULL;
    for (task *other = pipeline->tasks; other < pipeline->tasks + MAX_TASKS; other++) {
        if (!has_items_left(other)) continue;
        if (!best || other->job->priority > best->job->priority ||
            (other->job->priority == best->job->priority && other->arrival < best->arrival))
            best = other;
    }
    return best;
}

/* NULL if no lane is free. */
static lane *begin_pass(elk_tpu_executor *pipeline, task *owner)
{
    elk_tpu_program *program = elk_tpu_program_of(owner->job);
    for (size_t i = 0; i < ELK_TPU_PASSES; i++) {
        lane *free_lane = &pipeline->lanes[i];
        if (free_lane->task) continue;
        const size_t left = owner->job->batch - owner->next_item;
        free_lane->task = owner;
        free_lane->pass = (elk_tpu_pass){.job = owner->job,
                                         .workspace = &program->workspaces[i],
                                         .first_item = owner->next_item,
                                         .items = elk_min_size(left, program->model->native_batch)};
        owner->next_item += free_lane->pass.items;
        owner->passes++;
        return free_lane;
    }
    return NULL;
}

/* Feeding the chip comes first: the host steps of a pass that has left it can overlap the next. */
static lane *next_for_host(elk_tpu_executor *pipeline)
{
    task *next = next_task(pipeline);
    const bool feeds_chip = next && elk_tpu_program_of(next->job)->model->step_count > 0;
    lane *begun = NULL;
    if (feeds_chip || (next && elk_list_empty(&pipeline->for_host)))
        begun = begin_pass(pipeline, next);
    return begun ? begun : pop(&pipeline->for_host);
}

/* These are called without the lock. */

static void end_pass(elk_tpu_executor *pipeline, lane *ended, elk_status status, bool pinned)
{
    task *owner = ended->task;
    elk_job *job = owner->job;
    elk_mutex_lock(&pipeline->lock);
    if (status != ELK_OK && owner->failure.status == ELK_OK)
        elk_error_save(&owner->failure, status);
    ended->task = NULL;
    const bool is_last = --owner->passes == 0 && !has_items_left(owner);
    if (is_last) {
        if (owner->failure.status != ELK_OK) status = elk_error_restore(&owner->failure);
        owner->job = NULL;
    }
    if (next_task(pipeline)) elk_condition_signal(&pipeline->host_wanted);
    elk_mutex_unlock(&pipeline->lock);

    if (is_last)
        elk_job_complete(job, status);
    else if (pinned)
        elk_job_unpin(job);
}

/* True if the pass now needs the hardware; otherwise it has ended. */
static bool work_on_host(elk_tpu_executor *pipeline, lane *current)
{
    const bool has_pool = !atomic_flag_test_and_set(&pipeline->pool_in_use);
    bool pinned;
    const elk_status status =
        elk_tpu_pass_advance(&current->pass, has_pool ? pipeline->pool : NULL, &pinned);
    if (has_pool) atomic_flag_clear(&pipeline->pool_in_use);
    if (status == ELK_OK && current->pass.step) {
        elk_job_unpin(current->pass.job);
        return true;
    }
    end_pass(pipeline, current, status, pinned);
    return false;
}

static void *host_thread(void *argument)
{
    elk_tpu_executor *pipeline = argument;
    elk_mutex_lock(&pipeline->lock);
    while (!pipeline->stopping) {
        lane *current = next_for_host(pipeline);
        if (!current) {
            elk_condition_wait(&pipeline->host_wanted, &pipeline->lock);
            continue;
        }
        elk_mutex_unlock(&pipeline->lock);
        const bool needs_hardware = work_on_host(pipeline, current);
        elk_mutex_lock(&pipeline->lock);
        if (needs_hardware) queue_for_hardware(pipeline, current);
    }
    elk_mutex_unlock(&pipeline->lock);
    return NULL;
}

/* Needs the lock, and drops it meanwhile. With no `current`, tends the idle hardware. */
static void work_on_hardware(elk_tpu_executor *pipeline, lane *current)
{
    pipeline->hold = current ? HOLD_LONG : HOLD_BRIEF;
    elk_mutex_unlock(&pipeline->lock);
    if (current)
        elk_tpu_hardware_finish(pipeline->hardware, &current->pass.request);
    else
        elk_tpu_hardware_tend(pipeline->hardware);
    elk_mutex_lock(&pipeline->lock);
    release_hold(pipeline);
    if (!current) return;
    elk_list_insert_before(&pipeline->for_host, &current->link);
    elk_condition_signal(&pipeline->host_wanted);
}

static void *hardware_thread(void *argument)
{
    elk_tpu_executor *pipeline = argument;
    int64_t next_watch_ns = elk_deadline_in(WATCH_INTERVAL_NS);
    elk_mutex_lock(&pipeline->lock);
    while (!pipeline->stopping) {
        lane *current = pipeline->handed_over;
        pipeline->handed_over = NULL;
        if (!current && can_hold(pipeline)) current = pop(&pipeline->for_hardware);
        const int64_t due_ns = elk_earlier(next_watch_ns, pipeline->recovery_due_ns);
        if (current || (can_hold(pipeline) && elk_now_ns() >= due_ns)) {
            work_on_hardware(pipeline, current);
            next_watch_ns = elk_deadline_in(WATCH_INTERVAL_NS);
        } else {
            elk_condition_wait_until(&pipeline->hardware_wanted, &pipeline->lock,
                                     can_hold(pipeline) ? due_ns
                                                        : elk_deadline_in(WATCH_INTERVAL_NS));
        }
    }
    elk_mutex_unlock(&pipeline->lock);
    return NULL;
}

elk_status elk_tpu_executor_start(elk_tpu_executor *pipeline, elk_job *job)
{
    elk_mutex_lock(&pipeline->lock);
    const bool added = add_task(pipeline, job) != NULL;
    elk_condition_signal(&pipeline->host_wanted);
    elk_mutex_unlock(&pipeline->lock);
    return added ? ELK_OK : elk_fail(ELK_INTERNAL, "an Edge TPU was given more jobs than it holds");
}

/* True if the request is done; otherwise the pass now belongs to the pipeline's threads. */
static bool attempt_inline(elk_tpu_executor *pipeline, lane *current)
{
    elk_tpu_request *request = &current->pass.request;
    elk_mutex_lock(&pipeline->lock);
    const bool can_begin = can_hold(pipeline) && elk_list_empty(&pipeline->for_hardware) &&
                           elk_tpu_hardware_is_ready(pipeline->hardware);
    if (can_begin)
        pipeline->hold = HOLD_LONG;
    else
        queue_for_hardware(pipeline, current);
    elk_mutex_unlock(&pipeline->lock);
    if (!can_begin) return false;

    elk_tpu_hardware_attempt(pipeline->hardware, request);
    const bool done = request->done;
    elk_mutex_lock(&pipeline->lock);
    if (done) {
        release_hold(pipeline);
    } else {
        pipeline->handed_over = current;
        elk_condition_signal(&pipeline->hardware_wanted);
    }
    elk_mutex_unlock(&pipeline->lock);
    return done;
}

elk_status elk_tpu_executor_run_inline(elk_tpu_executor *pipeline, elk_job *job)
{
    lane *current = NULL;
    elk_mutex_lock(&pipeline->lock);
    /* The passes of a longer batch overlap one another, which takes the threads. */
    const bool is_one_pass = job->batch <= elk_tpu_program_of(job)->model->native_batch;
    task *added = is_one_pass ? add_task(pipeline, job) : NULL;
    if (added) current = begin_pass(pipeline, added);
    if (added && !current) elk_condition_signal(&pipeline->host_wanted);
    elk_mutex_unlock(&pipeline->lock);
    if (!added) return elk_tpu_executor_start(pipeline, job);

    while (current && work_on_host(pipeline, current))
        if (!attempt_inline(pipeline, current)) break;
    return ELK_OK;
}

static bool take_hold(elk_tpu_executor *pipeline, hold wanted, int64_t until_ns)
{
    elk_mutex_lock(&pipeline->lock);
    pipeline->would_be_holders++;
    while ((pipeline->hold == HOLD_BRIEF || (pipeline->hold == HOLD_LONG && wanted == HOLD_LONG)) &&
           elk_condition_wait_until(&pipeline->hardware_free, &pipeline->lock, until_ns)) {
    }
    pipeline->would_be_holders--;
    const bool taken = pipeline->hold == HOLD_NONE;
    if (taken) pipeline->hold = wanted;
    elk_mutex_unlock(&pipeline->lock);
    return taken;
}

void elk_tpu_executor_hold(elk_tpu_executor *pipeline)
{
    (void)take_hold(pipeline, HOLD_LONG, ELK_FOREVER);
}

elk_status elk_tpu_executor_hold_interruptibly(elk_tpu_executor *pipeline)
{
    while (!take_hold(pipeline, HOLD_LONG, elk_deadline_in(ELK_INTERRUPT_POLL_NS)))
        ELK_TRY(elk_check_interrupt());
    return ELK_OK;
}

bool elk_tpu_executor_hold_briefly(elk_tpu_executor *pipeline)
{
    return take_hold(pipeline, HOLD_BRIEF, elk_deadline_in(LONGEST_BRIEF_HOLD_NS));
}

void elk_tpu_executor_let_go(elk_tpu_executor *pipeline)
{
    elk_mutex_lock(&pipeline->lock);
    release_hold(pipeline);
    elk_mutex_unlock(&pipeline->lock);
}

elk_status elk_tpu_executor_create(elk_tpu_hardware *hardware, elk_thread_pool *pool,
                                   elk_tpu_executor **out_pipeline)
{
    elk_tpu_executor *pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline) return elk_out_of_memory();
    pipeline->hardware = hardware;
    pipeline->pool = pool;
    pipeline->recovery_due_ns = ELK_FOREVER;
    atomic_flag_clear(&pipeline->pool_in_use);
    elk_mutex_init(&pipeline->lock);
    elk_condition_init(&pipeline->host_wanted);
    elk_condition_init(&pipeline->hardware_wanted);
    elk_condition_init(&pipeline->hardware_free);
    elk_list_init(&pipeline->for_host);
    elk_list_init(&pipeline->for_hardware);

    static const char *const names[] = {"elk-tpu-host", "elk-tpu-chip"};
    void *(*const bodies[])(void *) = {host_thread, hardware_thread};
    for (size_t i = 0; i < ELK_COUNT_OF(bodies); i++) {
        const elk_status status =
            elk_thread_start(names[i], bodies[i], pipeline, &pipeline->threads[i]);
        if (status != ELK_OK) {
            elk_tpu_executor_destroy(pipeline);
            return status;
        }
        pipeline->thread_count++;
    }
    *out_pipeline = pipeline;
    return ELK_OK;
}

void elk_tpu_executor_destroy(elk_tpu_executor *pipeline)
{
    if (!pipeline) return;
    elk_mutex_lock(&pipeline->lock);
    pipeline->stopping = true;
    elk_condition_signal(&pipeline->host_wanted);
    elk_condition_signal(&pipeline->hardware_wanted);
    elk_mutex_unlock(&pipeline->lock);
    for (size_t i = 0; i < pipeline->thread_count; i++) elk_thread_join(pipeline->threads[i]);
    elk_condition_destroy(&pipeline->hardware_free);
    elk_condition_destroy(&pipeline->hardware_wanted);
    elk_condition_destroy(&pipeline->host_wanted);
    elk_mutex_destroy(&pipeline->lock);
    free(pipeline);
}
