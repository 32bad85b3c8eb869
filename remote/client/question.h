/* Unary calls that carry no tensor. */
#ifndef ELK_CLIENT_QUESTION_H
#define ELK_CLIENT_QUESTION_H

#include "client/attempts.h"
#include "wire/arena.h"

typedef struct elk_question {
    const char *method;
    const ProtobufCMessage *request;
    const ProtobufCMessageDescriptor *reply_type;
    int64_t timeout_ns; /* of one attempt; 0 for what suits a short message */
    bool once;          /* make no attempts beyond gRPC's own retries */
    elk_waiter waiter;
} elk_question;

/* Waits for the reply on this thread, and puts it in `arena`. */
elk_outcome elk_ask(const elk_channel *channel, const elk_question *question, elk_arena *arena,
                    void **out_reply);

/* Sleeps for as long as the waiter allows. */
elk_status elk_pause(elk_waiter waiter, int64_t duration_ns);

/* The steps of elk_ask(), for one who must not wait. */
typedef struct elk_asking {
    const elk_question *question;
    elk_attempts attempts;
    grpc_byte_buffer *request;
    elk_rpc *rpc; /* of the current attempt */
    int64_t deadline_ns;
} elk_asking;

/* After a success, elk_asking_end() must follow. `question` lives until then. */
elk_status elk_asking_begin(elk_asking *asking, const elk_channel *channel,
                            const elk_question *question);

/* Makes `rpc` and prepares it. After a success, exchange it and call elk_asking_read(). */
elk_status elk_asking_attempt(elk_asking *asking, grpc_completion_queue *queue);
elk_outcome elk_asking_read(elk_asking *asking, elk_arena *arena, void **out_reply);

void elk_asking_end(elk_asking *asking);

#endif
