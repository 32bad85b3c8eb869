/* A fixed number of threads take events from the queue, and poll the tasks' waiters in between. */
#include "client/loop.h"

#include <stdlib.h>

/* A thread that resumes a task copies its tensors, sends the next job's and runs a completion
 * callback. The second one keeps the other tasks and their deadlines going meanwhile. */
enum { THREADS = 2 };

typedef struct worker {
    elk_loop *loop;
    elk_thread thread;
    elk_condition is_needed;
} worker;

struct elk_loop {
    grpc_completion_queue *queue;
    worker workers[THREADS];
    size_t thread_count;

    elk_mutex lock;
    bool is_asleep[THREADS] ELK_GUARDED_BY(lock);
    elk_link exchanging ELK_GUARDED_BY(lock);
    elk_link paused ELK_GUARDED_BY(lock);
    size_t task_count ELK_GUARDED_BY(lock);   /* in those two lists */
    size_t poller_count ELK_GUARDED_BY(lock); /* threads that are waiting on the queue */
    int64_t next_check_ns ELK_GUARDED_BY(lock);
    bool stopping ELK_GUARDED_BY(lock);
};

static bool needs_thread(const elk_loop *loop) ELK_REQUIRES(loop->lock)
{
    return loop->task_count > loop->poller_count;
}

/* The queue cannot be woken early, so a thread that is not needed sleeps on a condition instead,
 * and an idle device does not poll. The first that sleeps is the one to wake: jobs that come one at
 * a time then stay on one thread, whose caches and heap are warm. */
static elk_condition *choose_thread(elk_loop *loop) ELK_REQUIRES(loop->lock)
{
    for (size_t i = 0; needs_thread(loop) && i < THREADS; i++) {
        if (!loop->is_asleep[i]) continue;
        loop->is_asleep[i] = false;
        return &loop->workers[i].is_needed;
    }
    return NULL;
}

static void wake(elk_condition *is_needed)
{
    if (is_needed) elk_condition_signal(is_needed);
}

void elk_loop_pause(elk_loop *loop, elk_task *task, int64_t duration_ns)
{
    task->rpc = NULL;
    task->wake_ns = elk_deadline_in(duration_ns);
    elk_mutex_lock(&loop->lock);
    elk_list_insert_before(&loop->paused, &task->link);
    loop->task_count++;
    elk_condition *chosen = choose_thread(loop);
    elk_mutex_unlock(&loop->lock);
    wake(chosen);
}

void elk_loop_exchange(elk_loop *loop, elk_task *task, elk_rpc *rpc)
{
    /* It is listed first, because the reply may be taken before the batch's start has returned. */
    task->rpc = rpc;
    elk_mutex_lock(&loop->lock);
    elk_list_insert_before(&loop->exchanging, &task->link);
    loop->task_count++;
    elk_condition *chosen = choose_thread(loop);
    elk_mutex_unlock(&loop->lock);

    if (!elk_rpc_start_batch(rpc, task)) {
        elk_mutex_lock(&loop->lock);
        task->wake_ns = 0;
        elk_list_remove(&task->link);
        elk_list_insert_before(&loop->paused, &task->link);
        elk_mutex_unlock(&loop->lock);
    }
    wake(chosen);
}

static void check_waiters(elk_loop *loop) ELK_REQUIRES(loop->lock)
{
    ELK_FOR_EACH (link, &loop->exchanging) {
        elk_task *task = ELK_CONTAINER(link, elk_task, link);
        elk_rpc_poll(task->rpc, task->waiter);
    }
    ELK_FOR_EACH (link, &loop->paused) {
        elk_task *task = ELK_CONTAINER(link, elk_task, link);
        if (elk_waiter_check(task->waiter) != ELK_OK) task->wake_ns = 0;
    }
}

/* A task whose wait is over, or NULL after ELK_POLL_INTERVAL_NS at most. Drops the lock meanwhile.
 */
static elk_task *poll_once(elk_loop *loop) ELK_REQUIRES(loop->lock)
{
    const int64_t now_ns = elk_now_ns();
    if (now_ns >= loop->next_check_ns) {
        loop->next_check_ns = now_ns + ELK_POLL_INTERVAL_NS;
        check_waiters(loop);
    }
    int64_t until_ns = loop->next_check_ns;
    ELK_FOR_EACH (link, &loop->paused) {
        elk_task *task = ELK_CONTAINER(link, elk_task, link);
        if (task->wake_ns <= now_ns) return task;
        until_ns = elk_earlier(until_ns, task->wake_ns);
    }
    loop->poller_count++;
    elk_mutex_unlock(&loop->lock);
    elk_task *task = elk_rpc_next_tag(loop->queue, until_ns);
    elk_mutex_lock(&loop->lock);
    loop->poller_count--;
    return task;
}

/* NULL once the loop is stopping. */
static elk_task *take_task(worker *self)
{
    elk_loop *loop = self->loop;
    elk_task *task = NULL;
    elk_mutex_lock(&loop->lock);
    while (!task && !loop->stopping) {
        const bool is_needed = needs_thread(loop);
        loop->is_asleep[self - loop->workers] = !is_needed;
        if (is_needed)
            task = poll_once(loop);
        else
            elk_condition_wait(&self->is_needed, &loop->lock);
    }
    if (task) {
        elk_list_remove(&task->link);
        loop->task_count--;
        wake(choose_thread(loop));
    }
    elk_mutex_unlock(&loop->lock);
    return task;
}

static void *serve(void *argument)
{
    worker *self = argument;
    for (elk_task *task; (task = take_task(self));) {
        if (task->rpc && !elk_rpc_end_batch(task->rpc))
            elk_loop_exchange(self->loop, task, task->rpc);
        else
            task->resume(task);
    }
    return NULL;
}

elk_status elk_loop_create(elk_loop **out_loop)
{
    elk_loop *loop = malloc(sizeof *loop);
    if (!loop) return elk_out_of_memory();
    *loop = (elk_loop){.queue = grpc_completion_queue_create_for_next(NULL)};
    elk_mutex_init(&loop->lock);
    for (size_t i = 0; i < THREADS; i++) {
        loop->workers[i].loop = loop;
        elk_condition_init(&loop->workers[i].is_needed);
    }
    elk_mutex_lock(&loop->lock);
    elk_list_init(&loop->exchanging);
    elk_list_init(&loop->paused);
    elk_mutex_unlock(&loop->lock);

    elk_status status = ELK_OK;
    while (status == ELK_OK && loop->thread_count < THREADS) {
        worker *next = &loop->workers[loop->thread_count];
        status = elk_thread_start("elk-remote", serve, next, &next->thread);
        if (status == ELK_OK) loop->thread_count++;
    }
    if (status == ELK_OK)
        *out_loop = loop;
    else
        elk_loop_destroy(loop);
    return status;
}

void elk_loop_destroy(elk_loop *loop)
{
    if (!loop) return;
    elk_mutex_lock(&loop->lock);
    loop->stopping = true;
    elk_mutex_unlock(&loop->lock);
    for (size_t i = 0; i < THREADS; i++) wake(&loop->workers[i].is_needed);
    grpc_completion_queue_shutdown(loop->queue);
    for (size_t i = 0; i < loop->thread_count; i++) elk_thread_join(loop->workers[i].thread);
    grpc_completion_queue_destroy(loop->queue);
    for (size_t i = 0; i < THREADS; i++) elk_condition_destroy(&loop->workers[i].is_needed);
    elk_mutex_destroy(&loop->lock);
    free(loop);
}

grpc_completion_queue *elk_loop_queue(const elk_loop *loop)
{
    return loop->queue;
}
