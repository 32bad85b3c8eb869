/* The states of stateful models. Each is an instance of its model, which shares the weights, and
 * belongs to one client. */
#ifndef ELK_SERVER_INFERENCE_STATES_H
#define ELK_SERVER_INFERENCE_STATES_H

#include "server/inference/sequence.h"
#include "server/models/catalog.h"
#include "server/transport/call.h"

/* Which state a request asks for. */
struct state_key {
    struct model *model;
    const char *model_name, *sequence_id; /* as the request gave them; the id may be "" */
};

struct state {
    struct model *model;
    char model_name[MAX_MODEL_NAME_BYTES + 1];
    struct client *client;
    const struct call *stream; /* whose it is; NULL if unary calls share it */
    uint64_t connection_id;    /* of those calls; 0 if they come through a proxy */
    struct sequence sequence;
    bool ended; /* no further request will find it */
    int64_t used_ns;

    /* Only the first request is under way, and only it touches the package. */
    elk_link inferences;
    elk_package *package; /* NULL until the first has created it */

    struct task task;
    elk_link link;
};

/* NULL if `call` has no such state. */
struct state *state_find(const struct call *call, const struct state_key *key);

/* For a request that found none. */
struct state *state_create(const struct call *call, const struct state_key *key,
                           const struct step *step, struct problem *problem);

/* Refuses to go on with a sequence whose model's name has been given to another file. */
bool states_check_name(const struct call *call, const struct state_key *key,
                       const struct step *step, struct problem *problem);

/* For when a request has left its queue. */
void state_free_if_unused(struct state *state);

void states_end_stream(const struct call *stream);

/* Ends the sequences that have been idle too long at `now_ns`. */
void states_expire(struct server *server, int64_t now_ns);

#endif
