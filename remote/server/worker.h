/* A thread for whatever may block, such as loading a model, so that the event loop never does. */
#ifndef ELK_SERVER_WORKER_H
#define ELK_SERVER_WORKER_H

#include <pthread.h>
#include <sys/queue.h>

#include "server/problem.h"

/* Part of the object that it works on, so that queueing one cannot fail. */
struct chore {
    void (*run)(void *owner);
    void *owner;
    STAILQ_ENTRY(chore) link;
};

struct worker {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    STAILQ_HEAD(, chore) chores; /* guarded by lock */
    bool stopping;               /* guarded by lock */
};

bool worker_start(struct worker *worker, struct problem *problem);

/* Chores run one at a time, in order. `chore` is free again once `run` has been called. */
void worker_add(struct worker *worker, struct chore *chore, void (*run)(void *), void *owner);

/* Finishes the queued chores first. */
void worker_stop(struct worker *worker);

#endif
