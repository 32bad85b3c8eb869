/* One ModelInferRequest, from its arrival until its reply has left. */
#ifndef ELK_SERVER_INFERENCE_INFERENCE_H
#define ELK_SERVER_INFERENCE_INFERENCE_H

#include "server/inference/operands.h"
#include "server/inference/parameters.h"
#include "server/inference/states.h"

enum { MAX_REQUEST_ID_BYTES = 4096 };

struct inference {
    struct call *call;
    bool done;              /* nothing works on it any more, and it has an outcome */
    struct problem problem; /* the outcome */

    /* For the method. */
    bool replied;
    int64_t held_until_ns;

    /* What the reply is made from. The ones after `id` are whole only on success. */
    elk_arena arena;
    const char *id;
    const char *model_name;
    struct parameters parameters;
    struct operands operands;
    struct model *model;
    const struct entry *entry;
    elk_request *request; /* has the outputs; NULL if it only started or ended a sequence */

    /* For inference.c. */
    bool refused, aborted, ran_too_long;
    struct step step;
    struct state *state; /* until it leaves that state's queue */
    size_t charged_bytes;
    int64_t arrived_ns, deadline_ns;
    struct event event;
    struct task task;
    elk_link call_link, state_link;
};

/* Appends an inference to the call's, and may take the request's arena. A request that is refused
 * becomes an inference that fails. This itself fails only for lack of memory. */
bool inference_start(struct call *call, struct request *request, struct problem *problem);

/* Whether it is the last known request of a usable sequence, which its failure would lose if the
 * client turns out to have sent another. */
bool inference_may_lose_state(const struct inference *inference);

/* Lets the next request of its sequence go on, now that its caller has been answered or has gone.
 * `reached` is whether the answer surely got there; `followed`, whether the caller may have sent
 * later requests that have not been read. Only for one that is done, and only the first counts. */
void inference_conclude(struct inference *inference, bool reached, bool followed);

/* For one that is not done when its call is over. It will be done soon. */
void inference_abort(struct inference *inference);

/* Aborts it if it has been running for longer than --max-run-seconds at `now_ns`. */
void inference_limit_run_time(struct inference *inference, int64_t now_ns);

/* Only for one that has been concluded. */
void inference_destroy(struct inference *inference);

#endif
