/* The queues and the two threads that move jobs through an Edge TPU. */
#include "backends/edgetpu/executor.h"

#include "backends/edgetpu/pass.h"
#include "base/interrupt.h"
#include "base/os/thread.h"

/* How soon an idle device's alarm or disappearance is noticed. */
#define WATCH_INTERVAL_NS (100 * ELK_MILLISECOND)

/* A brief hold lasts longer only if the device has stopped answering. */
#define LONGEST_BRIEF_HOLD_NS (500 * ELK_MILLISECOND)

/* One more than the capacity, for an urgent job. */
enum { MAX_TASKS = ELK_TPU_CAPACITY + 1 };

/* How long the hardware's current holder will keep it. */
typedef enum hold { HOLD_NONE, HOLD_BRIEF, HOLD_LONG } hold;

/* A job that has been started. */
typedef struct task {
    elk_job *job; /* NULL if the slot is free */
    uint64_t arrival;
    size_t next_item; /* the first that no pass has taken */
    int passes;       /* under way */
    elk_error failure;
} task;

/* A pass under way. Its `pass` belongs to the thread that is working on it, not to the lock. */
typedef struct pass_slot {
    task *task; /* NULL if the slot is free */
    elk_tpu_pass pass;
    elk_link link;
} pass_slot;

struct elk_tpu_executor {
    elk_tpu_hardware *hardware;
    elk_thread_pool *thread_pool;
    atomic_flag thread_pool_in_use;
    elk_thread threads[2];
    size_t thread_count;

    elk_mutex lock;
    elk_condition host_wanted, hardware_wanted, hardware_free;
    task tasks[MAX_TASKS] ELK_GUARDED_BY(lock);
    pass_slot pass_slots[ELK_TPU_PASSES] ELK_GUARDED_BY(lock);
    elk_link for_host ELK_GUARDED_BY(lock); /* queues of pass slots */
    elk_link for_hardware ELK_GUARDED_BY(lock);
    uint64_t arrivals ELK_GUARDED_BY(lock);
    hold hold ELK_GUARDED_BY(lock);
    int waiting_to_hold ELK_GUARDED_BY(lock);
    /* A request that its caller began, and that the hardware thread is to finish with its hold. */
    pass_slot *handed_over ELK_GUARDED_BY(lock);
    int64_t recovery_due_ns ELK_GUARDED_BY(lock); /* as the last holder left it */
    bool stopping ELK_GUARDED_BY(lock);
};

static void release_hold(elk_tpu_executor *executor) ELK_REQUIRES(executor->lock)
{
    executor->hold = HOLD_NONE;
    executor->recovery_due_ns = elk_tpu_hardware_recovery_due(executor->hardware);
    if (executor->waiting_to_hold > 0)
        elk_condition_broadcast(&executor->hardware_free);
    else if (!elk_list_empty(&executor->for_hardware) || executor->recovery_due_ns != ELK_FOREVER)
        elk_condition_signal(&executor->hardware_wanted);
}

static bool can_hold(const elk_tpu_executor *executor) ELK_REQUIRES(executor->lock)
{
    return executor->hold == HOLD_NONE && executor->waiting_to_hold == 0;
}

static pass_slot *pop(elk_link *queue)
{
    if (elk_list_empty(queue)) return NULL;
    pass_slot *first = ELK_CONTAINER(queue->next, pass_slot, link);
    elk_list_remove(&first->link);
    return first;
}

static void queue_for_hardware(elk_tpu_executor *executor, pass_slot *waiting)
    ELK_REQUIRES(executor->lock)
{
    elk_list_insert_before(&executor->for_hardware, &waiting->link);
    elk_condition_signal(&executor->hardware_wanted);
}

static task *add_task(elk_tpu_executor *executor, elk_job *job) ELK_REQUIRES(executor->lock)
{
    for (task *slot = executor->tasks; slot < executor->tasks + MAX_TASKS; slot++) {
        if (slot->job) continue;
        slot->job = job;
        slot->arrival = executor->arrivals++;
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
static task *next_task(elk_tpu_executor *executor) ELK_REQUIRES(executor->lock)
{
    task *best = NULL;
    for (task *other = executor->tasks; other < executor->tasks + MAX_TASKS; other++) {
        if (!has_items_left(other)) continue;
        if (!best || other->job->priority > best->job->priority ||
            (other->job->priority == best->job->priority && other->arrival < best->arrival))
            best = other;
    }
    return best;
}

/* NULL if no slot is free. */
static pass_slot *begin_pass(elk_tpu_executor *executor, task *owner) ELK_REQUIRES(executor->lock)
{
    elk_tpu_loaded_model *loaded = elk_tpu_loaded_model_of(owner->job);
    for (size_t i = 0; i < ELK_TPU_PASSES; i++) {
        pass_slot *unused = &executor->pass_slots[i];
        if (unused->task) continue;
        const size_t left = owner->job->batch - owner->next_item;
        unused->task = owner;
        unused->pass = (elk_tpu_pass){.job = owner->job,
                                      .workspace = &loaded->workspaces[i],
                                      .first_item = owner->next_item,
                                      .items = elk_min_size(left, loaded->model->native_batch)};
        owner->next_item += unused->pass.items;
        owner->passes++;
        return unused;
    }
    return NULL;
}

/* Feeding the chip comes first: the host steps of a pass that has left it can overlap the next. */
static pass_slot *next_for_host(elk_tpu_executor *executor) ELK_REQUIRES(executor->lock)
{
    task *next = next_task(executor);
    const bool feeds_chip = next && elk_tpu_loaded_model_of(next->job)->model->step_count > 0;
    pass_slot *begun = NULL;
    if (feeds_chip || (next && elk_list_empty(&executor->for_host)))
        begun = begin_pass(executor, next);
    return begun ? begun : pop(&executor->for_host);
}

static void end_pass(elk_tpu_executor *executor, pass_slot *ended, elk_status status, bool pinned)
{
    task *owner = ended->task;
    elk_job *job = owner->job;
    elk_mutex_lock(&executor->lock);
    if (status != ELK_OK && owner->failure.status == ELK_OK)
        elk_error_save(&owner->failure, status);
    ended->task = NULL;
    const bool is_last = --owner->passes == 0 && !has_items_left(owner);
    if (is_last) {
        if (owner->failure.status != ELK_OK) status = elk_error_restore(&owner->failure);
        owner->job = NULL;
    }
    if (next_task(executor)) elk_condition_signal(&executor->host_wanted);
    elk_mutex_unlock(&executor->lock);

    if (is_last)
        elk_job_complete(job, status);
    else if (pinned)
        elk_job_unpin(job);
}

/* True if the pass now needs the hardware; otherwise it has ended. */
static bool work_on_host(elk_tpu_executor *executor, pass_slot *current)
{
    const bool has_threads = !atomic_flag_test_and_set(&executor->thread_pool_in_use);
    bool pinned;
    const elk_status status =
        elk_tpu_pass_advance(&current->pass, has_threads ? executor->thread_pool : NULL, &pinned);
    if (has_threads) atomic_flag_clear(&executor->thread_pool_in_use);
    if (status == ELK_OK && current->pass.step) {
        elk_job_unpin(current->pass.job);
        return true;
    }
    end_pass(executor, current, status, pinned);
    return false;
}

static void *host_thread(void *argument)
{
    elk_tpu_executor *executor = argument;
    elk_mutex_lock(&executor->lock);
    while (!executor->stopping) {
        pass_slot *current = next_for_host(executor);
        if (!current) {
            elk_condition_wait(&executor->host_wanted, &executor->lock);
            continue;
        }
        elk_mutex_unlock(&executor->lock);
        const bool needs_hardware = work_on_host(executor, current);
        elk_mutex_lock(&executor->lock);
        if (needs_hardware) queue_for_hardware(executor, current);
    }
    elk_mutex_unlock(&executor->lock);
    return NULL;
}

/* Releases the lock while it works. With no `current`, it checks on the idle hardware. */
static void work_on_hardware(elk_tpu_executor *executor, pass_slot *current)
    ELK_REQUIRES(executor->lock)
{
    executor->hold = current ? HOLD_LONG : HOLD_BRIEF;
    elk_mutex_unlock(&executor->lock);
    if (current)
        elk_tpu_hardware_finish(executor->hardware, &current->pass.request);
    else
        elk_tpu_hardware_check_idle(executor->hardware);
    elk_mutex_lock(&executor->lock);
    release_hold(executor);
    if (!current) return;
    elk_list_insert_before(&executor->for_host, &current->link);
    elk_condition_signal(&executor->host_wanted);
}

static void *hardware_thread(void *argument)
{
    elk_tpu_executor *executor = argument;
    int64_t next_watch_ns = elk_deadline_in(WATCH_INTERVAL_NS);
    elk_mutex_lock(&executor->lock);
    while (!executor->stopping) {
        pass_slot *current = executor->handed_over;
        executor->handed_over = NULL;
        if (!current && can_hold(executor)) current = pop(&executor->for_hardware);
        const int64_t due_ns = elk_earlier(next_watch_ns, executor->recovery_due_ns);
        if (current || (can_hold(executor) && elk_now_ns() >= due_ns)) {
            work_on_hardware(executor, current);
            next_watch_ns = elk_deadline_in(WATCH_INTERVAL_NS);
        } else {
            elk_condition_wait_until(&executor->hardware_wanted, &executor->lock,
                                     can_hold(executor) ? due_ns
                                                        : elk_deadline_in(WATCH_INTERVAL_NS));
        }
    }
    elk_mutex_unlock(&executor->lock);
    return NULL;
}

elk_status elk_tpu_executor_start(elk_tpu_executor *executor, elk_job *job)
{
    elk_mutex_lock(&executor->lock);
    const bool added = add_task(executor, job) != NULL;
    elk_condition_signal(&executor->host_wanted);
    elk_mutex_unlock(&executor->lock);
    return added ? ELK_OK : elk_fail(ELK_INTERNAL, "an Edge TPU was given more jobs than it holds");
}

/* True if the request is done; otherwise the pass now belongs to the executor's threads. */
static bool attempt_inline(elk_tpu_executor *executor, pass_slot *current)
{
    elk_tpu_request *request = &current->pass.request;
    elk_mutex_lock(&executor->lock);
    const bool can_begin = can_hold(executor) && elk_list_empty(&executor->for_hardware) &&
                           elk_tpu_hardware_is_ready(executor->hardware);
    if (can_begin)
        executor->hold = HOLD_LONG;
    else
        queue_for_hardware(executor, current);
    elk_mutex_unlock(&executor->lock);
    if (!can_begin) return false;

    elk_tpu_hardware_attempt(executor->hardware, request);
    const bool done = request->done;
    elk_mutex_lock(&executor->lock);
    if (done) {
        release_hold(executor);
    } else {
        executor->handed_over = current;
        elk_condition_signal(&executor->hardware_wanted);
    }
    elk_mutex_unlock(&executor->lock);
    return done;
}

elk_status elk_tpu_executor_run_inline(elk_tpu_executor *executor, elk_job *job)
{
    pass_slot *current = NULL;
    elk_mutex_lock(&executor->lock);
    /* A longer batch goes to the threads, so that its passes overlap. */
    const bool is_one_pass = job->batch <= elk_tpu_loaded_model_of(job)->model->native_batch;
    task *added = is_one_pass ? add_task(executor, job) : NULL;
    if (added) current = begin_pass(executor, added);
    if (added && !current) elk_condition_signal(&executor->host_wanted);
    elk_mutex_unlock(&executor->lock);
    if (!added) return elk_tpu_executor_start(executor, job);

    while (current && work_on_host(executor, current))
        if (!attempt_inline(executor, current)) break;
    return ELK_OK;
}

static bool take_hold(elk_tpu_executor *executor, hold wanted, int64_t until_ns)
{
    elk_mutex_lock(&executor->lock);
    executor->waiting_to_hold++;
    while ((executor->hold == HOLD_BRIEF || (executor->hold == HOLD_LONG && wanted == HOLD_LONG)) &&
           elk_condition_wait_until(&executor->hardware_free, &executor->lock, until_ns)) {
    }
    executor->waiting_to_hold--;
    const bool taken = executor->hold == HOLD_NONE;
    if (taken) executor->hold = wanted;
    elk_mutex_unlock(&executor->lock);
    return taken;
}

void elk_tpu_executor_acquire(elk_tpu_executor *executor)
{
    (void)take_hold(executor, HOLD_LONG, ELK_FOREVER);
}

elk_status elk_tpu_executor_acquire_interruptibly(elk_tpu_executor *executor)
{
    while (!take_hold(executor, HOLD_LONG, elk_deadline_in(ELK_INTERRUPT_POLL_NS)))
        ELK_TRY(elk_check_interrupt());
    return ELK_OK;
}

bool elk_tpu_executor_acquire_briefly(elk_tpu_executor *executor)
{
    return take_hold(executor, HOLD_BRIEF, elk_deadline_in(LONGEST_BRIEF_HOLD_NS));
}

void elk_tpu_executor_release(elk_tpu_executor *executor)
{
    elk_mutex_lock(&executor->lock);
    release_hold(executor);
    elk_mutex_unlock(&executor->lock);
}

elk_status elk_tpu_executor_create(elk_tpu_hardware *hardware, elk_thread_pool *thread_pool,
                                   elk_tpu_executor **out_executor)
{
    elk_tpu_executor *executor = malloc(sizeof *executor);
    if (!executor) return elk_out_of_memory();
    *executor = (elk_tpu_executor){.hardware = hardware,
                                   .thread_pool = thread_pool,
                                   .for_host = ELK_EMPTY_LIST(executor->for_host),
                                   .for_hardware = ELK_EMPTY_LIST(executor->for_hardware),
                                   .recovery_due_ns = ELK_FOREVER};
    atomic_flag_clear(&executor->thread_pool_in_use);
    elk_mutex_init(&executor->lock);
    elk_condition_init(&executor->host_wanted);
    elk_condition_init(&executor->hardware_wanted);
    elk_condition_init(&executor->hardware_free);

    static const char *const names[] = {"elk-tpu-host", "elk-tpu-chip"};
    void *(*const bodies[])(void *) = {host_thread, hardware_thread};
    for (size_t i = 0; i < ELK_COUNT_OF(bodies); i++) {
        const elk_status status =
            elk_thread_start(names[i], bodies[i], executor, &executor->threads[i]);
        if (status != ELK_OK) {
            elk_tpu_executor_destroy(executor);
            return status;
        }
        executor->thread_count++;
    }
    *out_executor = executor;
    return ELK_OK;
}

void elk_tpu_executor_destroy(elk_tpu_executor *executor)
{
    if (!executor) return;
    elk_mutex_lock(&executor->lock);
    executor->stopping = true;
    elk_condition_signal(&executor->host_wanted);
    elk_condition_signal(&executor->hardware_wanted);
    elk_mutex_unlock(&executor->lock);
    for (size_t i = 0; i < executor->thread_count; i++) elk_thread_join(executor->threads[i]);
    elk_condition_destroy(&executor->hardware_free);
    elk_condition_destroy(&executor->hardware_wanted);
    elk_condition_destroy(&executor->host_wanted);
    elk_mutex_destroy(&executor->lock);
    free(executor);
}
