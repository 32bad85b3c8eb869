/* Trying again, where gRPC's own retries cannot: after a full queue, after a reply that broke off,
 * and while a connection is made anew. */
#ifndef ELK_CLIENT_ATTEMPTS_H
#define ELK_CLIENT_ATTEMPTS_H

#include "client/call.h"
#include "wire/arena.h"

typedef struct elk_attempts {
    const elk_channel *channel;
    elk_waiter waiter;
    int64_t room_deadline_ns; /* when to stop waiting for room */
    int64_t lost_deadline_ns; /* and for a server; starts at 0 */
    int64_t pause_ns;         /* starts at 0 */
    int silences;             /* starts at 0 */
} elk_attempts;

/* Pauses and returns true if waiting may mend `outcome`. If the waiter gives up, that replaces it.
 */
bool elk_attempts_continue(elk_attempts *attempts, elk_outcome *outcome);

/* Sleeps for as long as the waiter allows. */
elk_status elk_pause(elk_waiter waiter, int64_t duration_ns);

/* A unary call that carries no tensor. */
typedef struct elk_question {
    const char *method;
    const ProtobufCMessage *request;
    const ProtobufCMessageDescriptor *reply_type;
    int64_t timeout_ns; /* of one attempt; 0 for what suits a short message */
    bool once;          /* leave it at gRPC's retries */
    elk_waiter waiter;
} elk_question;

/* The reply is in `arena`. */
elk_outcome elk_ask(const elk_channel *channel, const elk_question *question, elk_arena *arena,
                    void **out_reply);

#endif
