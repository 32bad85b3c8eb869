/* The states of stateful models. Each is a package of its own, and belongs to one client. */
#ifndef ELK_SERVER_STATES_H
#define ELK_SERVER_STATES_H

#include "server/call.h"
#include "server/models.h"

enum { MAX_SEQUENCE_BYTES = 128 };

/* What a request says about the state that it runs on. */
struct sequence {
    const char *id; /* "" if it gave none */
    bool start, end;
};

struct state {
    struct model *model;
    struct client *client;
    const struct call *stream; /* whose it is; NULL if all the client's unary calls share it */
    char sequence_id[MAX_SEQUENCE_BYTES + 1];
    bool ended; /* no further request will find it */
    int64_t used_ns;

    /* Only the first request is under way, and only it touches the package. */
    TAILQ_HEAD(, inference) inferences;
    elk_package *package; /* NULL until the first has loaded it */

    struct chore chore;
    LIST_ENTRY(state) link;
};

/* Finds or creates the state for a request of `call`. */
struct state *state_find(struct call *call, struct model *model, const struct sequence *sequence,
                         struct problem *problem);

/* Says that a request has left its queue, which may free it. */
void state_settle(struct state *state);

void states_end_stream(const struct call *stream);

/* Ends the sequences that have rested too long at `now_ns`. */
void states_expire(struct server *server, int64_t now_ns);

#endif
