/* Uploads a model again, without waiting, for a job that has reached a server that lacks it. */
#ifndef ELK_CLIENT_REUPLOAD_H
#define ELK_CLIENT_REUPLOAD_H

#include "client/file.h"
#include "client/loop.h"

/* One job's. Its owner fills in `task.waiter`, and the other fields down to `on_done`. */
typedef struct elk_reupload {
    elk_task task;
    elk_loop *loop;
    elk_served_file *file;
    unsigned uploads_seen; /* the file's count when the job's request was last sent */
    int misses;            /* 0 for each new request */

    /* A success means that the request is worth sending again. */
    void (*on_done)(struct elk_reupload *reupload, elk_outcome outcome);

    elk_asking asking;
    int uploads_left;
} elk_reupload;

/* Calls `on_done` once, before it returns or on one of the loop's threads. Of several jobs that
 * miss the same file, one uploads it and the others wait for that. */
void elk_reupload_start(elk_reupload *reupload);

#endif
