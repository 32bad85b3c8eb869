/* The state machine of a sequence: it refuses to go on whenever the model's state might differ from
 * what the client's replies imply. It uses no lock, thread or clock. */
#ifndef ELK_SERVER_INFERENCE_SEQUENCE_H
#define ELK_SERVER_INFERENCE_SEQUENCE_H

#include "server/support/problem.h"

enum { MAX_SEQUENCE_BYTES = 128 };

/* What a request says about its place in a sequence. */
struct step {
    bool start, end;
    bool has_inputs;      /* if not, it only starts or ends the sequence */
    bool repeated;        /* gRPC has sent it before, so it may have run */
    uint64_t call_number; /* in order of arrival */
};

/* What became of a request, as far as its caller knows. */
enum outcome {
    OUTCOME_DELIVERED,
    OUTCOME_REFUSED,     /* on arrival */
    OUTCOME_FAILED,      /* later, and without changing the state */
    OUTCOME_UNDELIVERED, /* it changed the state, and its reply may not have arrived */
};

struct sequence {
    char id[MAX_SEQUENCE_BYTES + 1]; /* "" for the state that a stream has without asking */
    bool on_stream;

    enum {
        SEQUENCE_NONE, /* not started, or ended */
        SEQUENCE_RUNNING,
        SEQUENCE_LOST,          /* until it is started again */
        SEQUENCE_STARTED_TWICE, /* started twice, perhaps by two callers; until it is ended */
    } phase;
    const char *loss; /* why it is lost */
    bool last_failed;
    uint64_t last_call_number;
};

/* Whether the request whose turn it is may run. sequence_conclude() follows in either case. */
bool sequence_admit(struct sequence *sequence, const struct step *step, struct problem *problem);

/* `followed` says that later requests were sent before the caller could know the outcome. */
void sequence_conclude(struct sequence *sequence, const struct step *step, enum outcome outcome,
                       bool followed);

static inline bool sequence_is_usable(const struct sequence *sequence)
{
    return sequence->phase == SEQUENCE_NONE || sequence->phase == SEQUENCE_RUNNING;
}

/* Says that there is no sequence `id`. False. */
bool fail_no_sequence(struct problem *problem, const char *id, bool on_stream);

#endif
