/* Runs queued tasks on one thread, in order. */
#include "server/support/worker.h"

/* NULL once the worker has been stopped and has nothing left. */
static struct task *next_task(struct worker *worker)
{
    elk_mutex_lock(&worker->lock);
    while (elk_list_empty(&worker->tasks) && !worker->stopping)
        elk_condition_wait(&worker->wake, &worker->lock);
    struct task *task = FIRST_ITEM(&worker->tasks, struct task, link);
    if (task) elk_list_remove(&task->link);
    elk_mutex_unlock(&worker->lock);
    return task;
}

static void *work(void *worker)
{
    for (struct task *task; (task = next_task(worker));) task->run(task->owner);
    return NULL;
}

bool worker_start(struct worker *worker, struct problem *problem)
{
    *worker = (struct worker){.lock = ELK_MUTEX_INITIALIZER};
    elk_condition_init(&worker->wake);
    elk_mutex_lock(&worker->lock);
    elk_list_init(&worker->tasks);
    elk_mutex_unlock(&worker->lock);
    return os_succeeded(elk_thread_start("elk-worker", work, worker, &worker->thread), problem);
}

void worker_add(struct worker *worker, struct task *task, void (*run)(void *), void *owner)
{
    *task = (struct task){.run = run, .owner = owner};
    elk_mutex_lock(&worker->lock);
    elk_list_insert_before(&worker->tasks, &task->link);
    elk_condition_signal(&worker->wake);
    elk_mutex_unlock(&worker->lock);
}

void worker_stop(struct worker *worker)
{
    elk_mutex_lock(&worker->lock);
    worker->stopping = true;
    elk_condition_signal(&worker->wake);
    elk_mutex_unlock(&worker->lock);
    elk_thread_join(worker->thread);
}
