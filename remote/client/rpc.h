/* One gRPC call, unary or a stream, that exchanges a message for a reply. */
#ifndef ELK_CLIENT_RPC_H
#define ELK_CLIENT_RPC_H

#include "client/channel.h"

/* What another attempt could do about a failure. */
typedef enum elk_remedy {
    ELK_REMEDY_NONE = 0,
    ELK_REMEDY_UPLOAD,       /* the server lacks the model */
    ELK_REMEDY_WAIT,         /* its queue is full */
    ELK_REMEDY_SEND_LESS,    /* the request or its reply is too large */
    ELK_REMEDY_RECONNECT,    /* it has gone, or is going; the request may have run */
    ELK_REMEDY_OTHER_SERVER, /* it is silent, and another answers; the request may have run */
    ELK_REMEDY_GIVE_UP, /* no server answers, and the requests that follow would fare no better */
} elk_remedy;

/* A failure's message is this thread's last error. */
typedef struct elk_outcome {
    elk_status status;
    elk_remedy remedy;
} elk_outcome;

static inline elk_outcome elk_final(elk_status status)
{
    return (elk_outcome){status, ELK_REMEDY_NONE};
}

/* Whoever waits. `check` is polled, and ends the wait by failing. NULL stands for the thread's
 * interrupt check, which suits a wait on the caller's thread. */
typedef struct elk_waiter {
    elk_status (*check)(void *context);
    void *context;
} elk_waiter;

elk_status elk_waiter_check(elk_waiter waiter);

/* How often. It is also the longest that a cancellation takes to leave for the server. */
#define ELK_POLL_INTERVAL_NS (10 * ELK_MILLISECOND)

typedef struct elk_rpc elk_rpc;

/* The server is told of `deadline_ns`. Any thread may use the call, one at a time. `queue` must
 * outlive it.
 *
 * One exchange, of a request for a reply, goes like this: elk_rpc_prepare(); then
 * elk_rpc_start_batch(), a wait for its tag and elk_rpc_end_batch(), until that returns true; and
 * then elk_rpc_result(). */
elk_status elk_rpc_create(const elk_channel *channel, grpc_completion_queue *queue,
                          const char *method, bool is_stream, int64_t deadline_ns,
                          elk_rpc **out_call);

/* Leaves `request` as it is. */
void elk_rpc_prepare(elk_rpc *call, grpc_byte_buffer *request);

/* Does not wait. True if `tag`, which is not NULL, will come out of the call's queue. */
bool elk_rpc_start_batch(elk_rpc *call, void *tag);

/* The tag of the next batch to end, or NULL if `until_ns` passes or the queue is shut down. */
void *elk_rpc_next_tag(grpc_completion_queue *queue, int64_t until_ns);

/* Call it every ELK_POLL_INTERVAL_NS during the wait; it may overlap elk_rpc_start_batch(). If the
 * waiter fails or the call stays overdue for too long, it cancels the call, and the tag comes at
 * once. */
void elk_rpc_poll(elk_rpc *call, elk_waiter waiter);

/* False if the exchange needs another batch. */
bool elk_rpc_end_batch(elk_rpc *call);

/* The reply lives until the next exchange. After a failure the call has ended. */
elk_outcome elk_rpc_result(elk_rpc *call, grpc_byte_buffer **out_reply);

/* Ends a stream. NULL is ignored. */
void elk_rpc_destroy(elk_rpc *call);

/* What it means that a server refused with an elk_status and a gRPC code, both untrusted. */
elk_outcome elk_rpc_refusal(const elk_channel *channel, int64_t status, int64_t code,
                            const char *message);

/* Fails for a reply that is not what was asked for. `problem` follows "the reply". */
elk_status elk_rpc_bad_reply(const elk_channel *channel, const char *problem);

#endif
