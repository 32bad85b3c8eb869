/* The parameters of a ModelInferRequest. */
#ifndef ELK_SERVER_INFERENCE_PARAMETERS_H
#define ELK_SERVER_INFERENCE_PARAMETERS_H

#include "server/support/problem.h"
#include "wire/arena.h"
#include "wire/protocol.h"

struct parameters {
    int32_t priority;   /* in elkhorn's order */
    int64_t timeout_ns; /* 0 for none */
    uint32_t flags;     /* elk_request_flags */
    uint8_t prefill;
    bool wants_events;
    const char *entry_point; /* "" if it gave none */
    const char *sequence_id; /* "" if it gave none */
    bool sequence_start, sequence_end;
};

/* The result borrows from `request` and `arena`. After a failure, it has those that were sound. */
bool parameters_read(const Inference__ModelInferRequest *request, elk_arena *arena,
                     struct parameters *parameters, struct problem *problem);

#endif
