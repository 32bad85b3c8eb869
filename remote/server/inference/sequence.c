/* A sequence's transitions, and the messages of its refusals. */
#include "server/inference/sequence.h"

bool fail_no_sequence(struct problem *problem, const char *id, bool on_stream)
{
    return fail_invalid(problem,
                        "this %s has no sequence '%s': it has ended or expired, or it was not "
                        "started here with sequence_start",
                        on_stream ? "stream" : "connection", id);
}

static bool fail_lost(const struct sequence *sequence, struct problem *problem)
{
    return fail_with_code(problem, ELK_INVALID_ARGUMENT, GRPC_STATUS_FAILED_PRECONDITION,
                          "the sequence's state is lost, because %s; start again with "
                          "sequence_start",
                          sequence->loss);
}

static bool fail_started_twice(const struct sequence *sequence, struct problem *problem)
{
    return fail_with_code(problem, ELK_INVALID_ARGUMENT, GRPC_STATUS_FAILED_PRECONDITION,
                          "sequence '%s' was started again before its end, so two clients on this "
                          "connection may be using it; use another sequence_id, or first free "
                          "this one with sequence_end",
                          sequence->id);
}

static void lose(struct sequence *sequence, const char *reason)
{
    if (sequence->phase == SEQUENCE_LOST) return;
    sequence->phase = SEQUENCE_LOST;
    sequence->loss = reason;
}

/* Unlike a stream's requests, unary calls may come from several callers, out of order, or twice.
 *
 * A second start stops both callers: if only it were refused, its caller's next request would run
 * on the first one's state. A start after a failure is allowed, as it is likely the same caller. */
static void check_unary_call(struct sequence *sequence, const struct step *step)
{
    const bool overtaken = step->call_number < sequence->last_call_number;
    sequence->last_call_number = step->call_number;
    if (sequence->phase != SEQUENCE_RUNNING) return;
    if (step->start && !sequence->last_failed)
        sequence->phase = SEQUENCE_STARTED_TWICE;
    else if (step->repeated && !sequence->last_failed)
        lose(sequence, "gRPC retried a request that may have run already");
    else if (overtaken)
        lose(sequence, "a request overtook an earlier one, which a stream would prevent");
}

bool sequence_admit(struct sequence *sequence, const struct step *step, struct problem *problem)
{
    if (!sequence->on_stream) check_unary_call(sequence, step);
    const bool only_ends = step->end && !step->start && !step->has_inputs;
    switch (sequence->phase) {
    case SEQUENCE_NONE:
        return step->start || !*sequence->id ||
               fail_no_sequence(problem, sequence->id, sequence->on_stream);
    case SEQUENCE_RUNNING: break;
    case SEQUENCE_LOST: return step->start || only_ends || fail_lost(sequence, problem);
    case SEQUENCE_STARTED_TWICE: return only_ends || fail_started_twice(sequence, problem);
    }
    return true;
}

static void conclude_failure(struct sequence *sequence, const struct step *step,
                             enum outcome outcome, bool followed)
{
    /* With an id, a request that comes after the end is refused. Without, it would start afresh. */
    const bool may_be_repeated = outcome == OUTCOME_REFUSED && sequence_is_usable(sequence);
    if (step->end && *sequence->id && !may_be_repeated)
        sequence->phase = SEQUENCE_NONE;
    else if (outcome == OUTCOME_UNDELIVERED)
        lose(sequence, "a request ran, but its reply may not have reached its caller in time");
    else if (step->start)
        lose(sequence, "its first request failed");
    else if (followed && (sequence->phase == SEQUENCE_RUNNING || !*sequence->id))
        lose(sequence, "a request failed after later ones had been sent");
}

void sequence_conclude(struct sequence *sequence, const struct step *step, enum outcome outcome,
                       bool followed)
{
    sequence->last_failed = outcome != OUTCOME_DELIVERED;
    if (sequence->phase == SEQUENCE_STARTED_TWICE) {
        if (step->end && !step->start) sequence->phase = SEQUENCE_NONE;
    } else if (outcome == OUTCOME_DELIVERED) {
        sequence->phase = step->end ? SEQUENCE_NONE : SEQUENCE_RUNNING;
    } else {
        conclude_failure(sequence, step, outcome, followed);
    }
}
