/* A job's tensors, to a ModelInferRequest and from its response. */
#ifndef ELK_CLIENT_MESSAGES_H
#define ELK_CLIENT_MESSAGES_H

#include "client/model.h"
#include "wire/transport.h"

/* The items of a job that travel in one message. */
typedef struct elk_part {
    elk_job *job;
    const elk_remote_model *model;
    uint32_t first, count;
} elk_part;

/* Copies the inputs, so the job is pinned. The caller destroys the buffer. */
elk_status elk_part_write(const elk_part *part, grpc_byte_buffer **out_request);

/* Checks that `reply`, which is a stream's for a stateful model, holds the part's outputs. The
 * result is valid as long as `reply` and `arena`. `out_refused` says whether the reply is the
 * server's word that the part did not run. */
elk_outcome elk_part_read(const elk_part *part, grpc_byte_buffer *reply, elk_arena *arena,
                          elk_decoded *out_response, bool *out_refused);

/* Copies the outputs, so the job is pinned, and records the server's events on this clock. */
void elk_part_deliver(const elk_part *part, const elk_decoded *response, int64_t sent_ns);

#endif
