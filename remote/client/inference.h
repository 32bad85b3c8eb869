/* One job's way through the servers. */
#ifndef ELK_CLIENT_INFERENCE_H
#define ELK_CLIENT_INFERENCE_H

#include "client/call.h"
#include "runtime/backend.h"

typedef struct elk_inference elk_inference;

/* Sends the job's first message without waiting, so that jobs leave in the order they start. */
elk_status elk_inference_begin(elk_job *job, elk_inference **out_inference);

/* Waits for the replies, sends whatever else it takes, and frees `inference`. The job is left to be
 * completed, and is pinned after a success. */
elk_outcome elk_inference_finish(elk_inference *inference);

#endif
