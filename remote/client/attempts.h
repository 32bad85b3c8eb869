/* When to try a call again, where gRPC's own retries cannot: after a full queue, after a reply that
 * broke off, and while a connection is made anew. */
#ifndef ELK_CLIENT_ATTEMPTS_H
#define ELK_CLIENT_ATTEMPTS_H

#include "client/rpc.h"

/* The fields after the first two start at 0. */
typedef struct elk_attempts {
    const elk_channel *channel;
    int64_t room_deadline_ns; /* when to stop waiting for room */
    int64_t lost_deadline_ns; /* when to stop waiting for a server */
    int64_t pause_ns;
    int silences;
} elk_attempts;

/* Whether a failure with this remedy is worth another attempt, after a pause of `pause_ns`. */
bool elk_attempts_continue(elk_attempts *attempts, elk_remedy remedy);

#endif
