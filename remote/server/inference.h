/* One ModelInferRequest, from its arrival until its reply has left. */
#ifndef ELK_SERVER_INFERENCE_H
#define ELK_SERVER_INFERENCE_H

#include "server/operands.h"
#include "server/parameters.h"

enum { MAX_REQUEST_ID_BYTES = 4096 };

struct inference {
    struct call *call;
    bool done;              /* nothing works on it any more, and it has an outcome */
    struct problem problem; /* the outcome */
    bool replied;           /* for the method */

    /* What the reply is made from. The ones after `id` are whole only on success. */
    elk_arena arena;
    const char *id;
    const char *model_name;
    struct parameters parameters;
    struct operands operands;
    struct model *model;
    grpc_slice *output_slices; /* in the model's order */
    elk_request *request;      /* NULL if it only reset a state */

    /* For inference.c. */
    size_t output_slice_count;
    const void **inputs;
    void **outputs;
    bool reset_only, aborted;
    struct state *state;
    size_t charged_bytes;
    int64_t arrived_ns, deadline_ns;
    struct event event;
    struct chore chore;
    TAILQ_ENTRY(inference) call_link, state_link;
};

/* Appends an inference to the call's, and may take the request's arena. If the request is
 * refused, the inference is done at once. Fails only for lack of memory. */
bool inference_start(struct call *call, struct request *request, struct problem *problem);

/* For one that is not done when its call is over. It will be done soon. */
void inference_abort(struct inference *inference);

/* Only for one that is done. */
void inference_destroy(struct inference *inference);

#endif
