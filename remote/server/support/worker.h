/* A thread for whatever may block, such as loading a model, so that the event loop never does. */
#ifndef ELK_SERVER_SUPPORT_WORKER_H
#define ELK_SERVER_SUPPORT_WORKER_H

#include "base/os/thread.h"
#include "server/support/lists.h"
#include "server/support/problem.h"

/* Part of the object that it works on, so that queueing one cannot fail. */
struct task {
    void (*run)(void *owner);
    void *owner;
    elk_link link;
};

struct worker {
    elk_thread thread;
    elk_mutex lock;
    elk_condition wake;
    elk_link tasks ELK_GUARDED_BY(lock);
    bool stopping ELK_GUARDED_BY(lock);
};

bool worker_start(struct worker *worker, struct problem *problem);

/* Tasks run one at a time, in order. `task` is free again once `run` has been called. */
void worker_add(struct worker *worker, struct task *task, void (*run)(void *), void *owner);

/* Finishes the queued tasks first. */
void worker_stop(struct worker *worker);

#endif
