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

/* A response that has been checked. */
typedef struct elk_response {
    elk_decoded decoded;
    elk_shape *shapes;    /* of the outputs */
    elk_string **strings; /* for each output that holds strings, a copy in the arena; else NULL */
    void **destinations;  /* room for a pointer to each */
    bool is_refusal;      /* the server says that the part did not run */
} elk_response;

/* Checks that `reply`, which is a stream's for a stateful model, holds the part's outputs. The
 * result is valid as long as `reply` and `arena`. Only `is_refusal` is set after a failure. */
elk_outcome elk_part_read(const elk_part *part, grpc_byte_buffer *reply, elk_arena *arena,
                          elk_response *out_response);

/* Copies the outputs, so the job is pinned, and records the server's events on this clock. Fails,
 * having copied nothing, if an output has no place to go. */
elk_status elk_part_deliver(const elk_part *part, const elk_response *response, int64_t sent_ns);

#endif
