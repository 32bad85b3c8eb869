/* One gRPC call, from its arrival to its last event. */
#ifndef ELK_SERVER_TRANSPORT_CALL_H
#define ELK_SERVER_TRANSPORT_CALL_H

#include <stdatomic.h>

#include "server/server.h"
#include "server/transport/inflow.h"
#include "wire/transport.h"

struct call;

/* A completion that the event loop will handle. A call lives until it has none pending. */
struct event {
    struct call *call;
    void (*handle)(void *owner, bool success); /* may be NULL */
    void *owner;
};

/* A decoded request. Its payloads are valid only while the method receives it. */
struct request {
    elk_decoded decoded;
    elk_arena arena; /* for the reply too. To keep it, move it and leave {0}. */
};

/* A method's traits. */
enum {
    METHOD_PUBLIC = 1 << 0,  /* needs no token */
    METHOD_LARGE = 1 << 1,   /* its requests may be large, and are charged to a client */
    METHOD_TENSORS = 1 << 2, /* its requests are ModelInferRequests */
    METHOD_STREAM = 1 << 3,  /* takes any number of requests */
};

struct method {
    const char *path;
    const ProtobufCMessageDescriptor *request_type;

    /* Answers now or later, or returns false to have the call refused. */
    bool (*receive)(struct call *call, struct request *request, struct problem *problem);

    /* Optional. Does whatever the call's state now allows: it is called after each of its events,
     * and now and then besides. */
    void (*advance)(struct call *call);

    unsigned traits;
};

struct call {
    struct server *server;
    const struct method *method;   /* NULL unless it was admitted */
    struct client *client;         /* with METHOD_LARGE */
    struct connection *connection; /* NULL if it had closed when the call arrived */
    struct inflow inflow;
    uint64_t number; /* in order of arrival */
    int64_t deadline_ns;

    bool receiving, sending;
    bool input_ended;
    bool finishing;   /* its status has been decided */
    atomic_bool over; /* finished, cancelled or expired; the worker may read it */
    int cancelled;    /* once it is over: it ended before its status had left */

    /* For the methods. */
    elk_link inferences; /* in order of arrival */
    int inference_count;
    int watched_status; /* the last that Watch sent */

    /* For call.c. */
    grpc_call *grpc;
    elk_mutex batch_lock; /* gRPC leaves it to us to start batches one thread at a time */
    int pending_events;
    int64_t waiting_since_ns; /* for the client to send or to read; 0 if it is not */
    bool headers_sent, awaits_turn;
    grpc_call_details details;
    grpc_metadata_array metadata;
    grpc_byte_buffer *incoming, *outgoing;
    grpc_metadata trailer;
    struct event arrived, closed, received, sent, finished;
    elk_link link;
    elk_link waiting_link;
};

static inline bool call_is_stream(const struct call *call)
{
    return call->method && call->method->traits & METHOD_STREAM;
}

/* The value of the client's metadata `key`, or NULL. */
const grpc_slice *call_find_metadata(const struct call *call, const char *key);

/* Asks gRPC for the next call that arrives. False if there is no memory. */
bool call_await(struct server *server);

/* Asks for a stream's next request. One at a time. */
void call_receive(struct call *call);

/* Sends one reply of a stream, and takes `reply`. One at a time. In both of these, a NULL reply
 * stands for a lack of memory. */
void call_send(struct call *call, grpc_byte_buffer *reply);

/* Sends the only reply, and ends the call. */
void call_reply(struct call *call, grpc_byte_buffer *reply);

/* The same for a message built in `arena`, which may be NULL. True, for a method to return. */
bool call_reply_message(struct call *call, const ProtobufCMessage *message, const elk_arena *arena);

/* Ends the call, with success if `problem` is NULL. Does nothing if it has ended already. */
void call_finish(struct call *call, const struct problem *problem);

/* Ends the call without waiting for its client to read what has been sent. */
void call_end_now(struct call *call, const struct problem *problem);

/* Ends a stream that would go on for ever, so that its client turns to another server. */
void call_finish_for_shutdown(struct call *call);

/* Logs a refusal, if the operator asked for that. */
void call_log_problem(const struct call *call, const struct problem *problem);

/* Ends the call if its client has stalled, and advances it. */
void call_tick(struct call *call, int64_t now_ns);

/* Prepares `event`, for which event_post() must follow once. */
void event_expect(struct event *event, struct call *call, void (*handle)(void *, bool),
                  void *owner);

/* Has the event loop handle `event`. The only function here for any thread. */
void event_post(struct event *event);

void event_handle(struct event *event, bool success);

#endif
