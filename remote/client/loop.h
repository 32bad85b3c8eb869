/* Waits for the replies and pauses of all of a device's jobs, on one completion queue. */
#ifndef ELK_CLIENT_LOOP_H
#define ELK_CLIENT_LOOP_H

#include "client/rpc.h"

typedef struct elk_loop elk_loop;

/* Something that waits for one thing at a time. Its owner embeds it, and fills in the first two
 * fields. From the start of a wait until `resume`, the task belongs to the loop. */
typedef struct elk_task {
    /* Polled during a wait, with the loop's lock held. `check` is not NULL, and must not block. */
    elk_waiter waiter;

    /* Called once at the end of each wait, on one of the loop's threads and with no lock held. It
     * may come before the function that started the wait has returned. It must not wait. */
    void (*resume)(struct elk_task *task);

    elk_link link;
    elk_rpc *rpc; /* NULL during a pause */
    int64_t wake_ns;
} elk_task;

elk_status elk_loop_create(elk_loop **out_loop);

/* No task is waiting, and every RPC on its queue has been destroyed. NULL is ignored. */
void elk_loop_destroy(elk_loop *loop);

/* For elk_rpc_create(). */
grpc_completion_queue *elk_loop_queue(const elk_loop *loop);

/* Sends what elk_rpc_prepare() was given, and resumes the task when elk_rpc_result() is known. */
void elk_loop_exchange(elk_loop *loop, elk_task *task, elk_rpc *rpc);

/* Resumes the task after `duration_ns`, or sooner if its waiter fails. */
void elk_loop_pause(elk_loop *loop, elk_task *task, int64_t duration_ns);

#endif
