/* One thread and its queue. */
#include "server/worker.h"

#include <string.h>

/* NULL once the worker has been stopped and has nothing left. */
static struct chore *next_chore(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    while (STAILQ_EMPTY(&worker->chores) && !worker->stopping)
        pthread_cond_wait(&worker->wake, &worker->lock);
    struct chore *chore = STAILQ_FIRST(&worker->chores);
    if (chore) STAILQ_REMOVE_HEAD(&worker->chores, link);
    pthread_mutex_unlock(&worker->lock);
    return chore;
}

static void *work(void *worker)
{
    for (struct chore *chore; (chore = next_chore(worker));) chore->run(chore->owner);
    return NULL;
}

bool worker_start(struct worker *worker, struct problem *problem)
{
    *worker = (struct worker){.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&worker->chores);
    const int error = pthread_create(&worker->thread, NULL, work, worker);
    return !error || fail(problem, ELK_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error));
}

void worker_add(struct worker *worker, struct chore *chore, void (*run)(void *), void *owner)
{
    *chore = (struct chore){.run = run, .owner = owner};
    pthread_mutex_lock(&worker->lock);
    STAILQ_INSERT_TAIL(&worker->chores, chore, link);
    pthread_cond_signal(&worker->wake);
    pthread_mutex_unlock(&worker->lock);
}

void worker_stop(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_signal(&worker->wake);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
}
