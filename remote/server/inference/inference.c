/* Accepts an inference request and submits it: at once, or in order with its sequence's others. */
#include "server/inference/inference.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "server/transport/clients.h"
#include "wire/contents.h"
#include "wire/tensors.h"

static void start_on_state(struct inference *inference);

static void add_duration(struct duration_total *total, int64_t from_ns, int64_t to_ns)
{
    total->count++;
    if (to_ns > from_ns) total->ns += (uint64_t)(to_ns - from_ns);
}

static void record(const struct inference *inference)
{
    struct model_statistics *statistics = &inference->model->statistics;
    const int64_t now_ns = elk_now_ns();
    elk_timing timing = {.size = sizeof timing};
    statistics->last_request_ns = now_ns;
    if (inference->problem.status != ELK_OK) {
        add_duration(&statistics->failure, inference->arrived_ns, now_ns);
    } else if (inference->request &&
               elk_request_get_timing(inference->request, &timing) == ELK_OK) {
        statistics->items += inference->operands.items;
        add_duration(&statistics->success, inference->arrived_ns, now_ns);
        add_duration(&statistics->input, inference->arrived_ns, timing.submitted_ns);
        add_duration(&statistics->queue, timing.submitted_ns, timing.started_ns);
        add_duration(&statistics->compute, timing.started_ns, timing.completed_ns);
    }
}

bool inference_may_lose_state(const struct inference *inference)
{
    return inference->state && sequence_is_usable(&inference->state->sequence) &&
           !NEXT_ITEM(&inference->state->inferences, inference, state_link);
}

void inference_conclude(struct inference *inference, bool reached, bool followed)
{
    struct state *state = inference->state;
    if (!state) return;
    inference->state = NULL;
    elk_list_remove(&inference->state_link);
    struct inference *next = FIRST_ITEM(&state->inferences, struct inference, state_link);

    enum outcome outcome = reached ? OUTCOME_DELIVERED : OUTCOME_UNDELIVERED;
    if (inference->problem.status != ELK_OK)
        outcome = inference->refused ? OUTCOME_REFUSED : OUTCOME_FAILED;
    sequence_conclude(&state->sequence, &inference->step, outcome, followed || next);
    if (next)
        start_on_state(next);
    else
        state_free_if_unused(state);
}

static bool check_reply_size(const struct inference *inference, uint64_t bytes,
                             struct problem *problem)
{
    const struct options *options = inference->call->server->options;
    return bytes <= max_tensor_bytes(options) ||
           fail_with_code(problem, ELK_INVALID_ARGUMENT, GRPC_STATUS_RESOURCE_EXHAUSTED,
                          "the outputs have %" PRIu64 " bytes, and a reply holds at most %zu "
                          "(--max-message-mib)",
                          bytes, max_tensor_bytes(options));
}

/* Applies the limits on messages and memory to outputs whose sizes only the run has decided. */
static bool charge_for_outputs(struct inference *inference)
{
    const struct operands *operands = &inference->operands;
    uint64_t sent = 0, held = inference->charged_bytes;
    for (size_t i = 0; i < operands->output_count; i++)
        sent += elk_wire_contents_size(
            elk_request_output(inference->request, operands->output_order[i]));
    for (size_t i = 0; i < inference->entry->summary->output_count; i++) {
        const elk_tensor_view *output = elk_request_output(inference->request, i);
        held += elk_wire_view_bytes(output);
        /* The request holds the bytes of strings, and the reply holds a copy. */
        if (output->dtype == ELK_STRING) held += 2 * (uint64_t)elk_wire_contents_size(output);
    }
    if (!check_reply_size(inference, sent, &inference->problem) ||
        !client_recharge(inference->call->client, inference->charged_bytes, held,
                         &inference->problem))
        return false;
    inference->charged_bytes = (size_t)held;
    return true;
}

/* A request that fails is freed at once, since nobody has been charged for its outputs. */
static void take_result(struct inference *inference)
{
    if (succeeded(elk_request_result(inference->request), &inference->problem)) {
        if (inference->operands.has_known_outputs || charge_for_outputs(inference)) return;
        elk_request_retract(inference->request);
    } else if (inference->ran_too_long) {
        (void)fail(&inference->problem, ELK_DEADLINE_EXCEEDED,
                   "the request was stopped after running for %d s (--max-run-seconds)",
                   inference->call->server->options->max_run_seconds);
    }
    elk_request_release(inference->request);
    inference->request = NULL;
}

static void on_finished(void *owner, bool success)
{
    struct inference *inference = owner;
    (void)success;
    if (inference->request) take_result(inference);
    inference->done = true;
    if (inference->model) record(inference);
    /* If a stream loses a reply it ends, and its states with it, so they need not wait for that. */
    if (inference->problem.status == ELK_OK && call_is_stream(inference->call))
        inference_conclude(inference, true, false);
}

static void on_complete(void *user_data, elk_request *request)
{
    struct inference *inference = user_data;
    (void)request;
    event_post(&inference->event);
}

static bool submit(struct inference *inference, elk_package *package)
{
    const int cap = inference->call->server->options->max_priority;
    const struct parameters *parameters = &inference->parameters;
    elk_request_options options = {
        .size = sizeof options,
        .priority = parameters->priority < cap ? parameters->priority : cap,
        .flags = parameters->flags,
        .prefill = parameters->prefill,
        .client = inference->call->client->share,
        .on_complete = on_complete,
        .user_data = inference,
    };
    if (inference->deadline_ns != ELK_FOREVER) {
        const int64_t left_ns = inference->deadline_ns - elk_now_ns();
        options.timeout_ns = left_ns > 0 ? left_ns : 1;
    }
    /* If its outputs turn out too large, it fails, and must then leave the state as it was. */
    if (inference->state && !inference->operands.has_known_outputs)
        options.flags |= ELK_REQUEST_UNDOABLE;

    const elk_summary *summary = inference->entry->summary;
    const elk_call call = {.size = sizeof call,
                           .entry_point = summary->entry_point,
                           .inputs = inference->operands.inputs,
                           .input_count = summary->input_count};
    const elk_status status = elk_submit_call(package, &call, &options, &inference->request);
    inference->refused = status == ELK_INVALID_ARGUMENT;
    return succeeded(status, &inference->problem);
}

/* `inference->event` has been prepared for on_finished(). */
static void run(struct inference *inference, elk_package *package)
{
    if (inference->call->over)
        (void)fail(&inference->problem, ELK_CANCELLED, "the client has gone");
    if (inference->problem.status != ELK_OK || !inference->step.has_inputs ||
        !submit(inference, package))
        event_post(&inference->event);
}

static void on_state_prepared(void *owner, bool success)
{
    struct inference *inference = owner;
    (void)success;
    event_expect(&inference->event, inference->call, on_finished, inference);
    run(inference, inference->state->package);
}

/* On the worker. */
static void prepare_state(void *owner)
{
    struct inference *inference = owner;
    struct state *state = inference->state;
    if (state->package)
        succeeded(elk_package_reset_state(state->package), &inference->problem);
    else if (!inference->call->over)
        succeeded(elk_package_create_instance(state->model->package, &state->package),
                  &inference->problem);
    event_post(&inference->event);
}

/* Starts the first inference in a state's queue. */
static void start_on_state(struct inference *inference)
{
    struct state *state = inference->state;
    const struct step *step = &inference->step;
    struct problem refusal;
    if (!sequence_admit(&state->sequence, step, &refusal) && !inference->refused)
        inference->problem = refusal;
    if (inference->problem.status != ELK_OK) {
        event_post(&inference->event);
    } else if (step->start || (state->sequence.phase == SEQUENCE_NONE && step->has_inputs)) {
        inference->event.handle = on_state_prepared;
        worker_add(&inference->call->server->worker, &inference->task, prepare_state, inference);
    } else {
        run(inference, state->package);
    }
}

static bool accept_tensors(struct inference *inference, struct request *request)
{
    const Inference__ModelInferRequest *message = request->decoded.message;
    struct operands *operands = &inference->operands;
    struct problem *problem = &inference->problem;
    const bool has_inputs = inference->step.has_inputs;
    const bool forces_shapes = inference->parameters.flags & ELK_REQUEST_FORCE_SHAPES;
    if (strlen(message->id) > MAX_REQUEST_ID_BYTES)
        return fail_invalid(problem, "a request's id has at most %d bytes", MAX_REQUEST_ID_BYTES);
    if (has_inputs && !operands_match(request, inference->entry, forces_shapes, operands, problem))
        return false;
    if (operands->items > inference->entry->max_batch &&
        !check_reply_size(inference, operands->output_bytes, problem))
        return false;

    const uint64_t bytes = request->arena.size + operands->input_bytes + operands->output_bytes;
    if (!client_charge(inference->call->client, bytes, problem)) return false;
    inference->charged_bytes = (size_t)bytes;
    return !has_inputs || operands_copy_inputs(request, operands, problem);
}

/* The parameter and the model's name may both give one, if they agree. */
static bool choose_entry(struct inference *inference, const char *in_model_name)
{
    const char *name = inference->parameters.entry_point;
    if (!*name) name = in_model_name;
    if (*in_model_name && strcmp(name, in_model_name) != 0)
        return fail_invalid(&inference->problem,
                            "the request names two entry points, '%.200s' and '%.200s'",
                            in_model_name, name);
    const struct entry *entry = model_find_entry(inference->model, name, &inference->problem);
    if (entry) inference->entry = entry;
    return entry != NULL;
}

static struct step step_of(const struct inference *inference, size_t input_count)
{
    const elk_summary *summary = inference->entry->summary;
    const bool stateful = inference->model->main.summary->stateful;
    struct step step = {.start = inference->parameters.sequence_start,
                        .end = inference->parameters.sequence_end,
                        .call_number = inference->call->number};
    step.has_inputs =
        input_count > 0 || summary->input_count == 0 || !stateful || !(step.start || step.end);
    step.repeated = stateful && call_find_metadata(inference->call, "grpc-previous-rpc-attempts");
    return step;
}

/* A refused request joins its state's queue too, because later requests may assume that it ran. On
 * a stream with no sequence id, it even creates the state. */
static bool join_state(struct inference *inference, const struct state_key *key, bool accepted)
{
    const struct call *call = inference->call;
    struct problem ignored;
    inference->state = state_find(call, key);
    if (!inference->state && (accepted || !*key->sequence_id))
        inference->state =
            state_create(call, key, &inference->step, accepted ? &inference->problem : &ignored);
    return accepted && inference->state;
}

static bool accept_request(struct inference *inference, struct request *request)
{
    const Inference__ModelInferRequest *message = request->decoded.message;
    struct call *call = inference->call;
    struct problem *problem = &inference->problem;
    struct reference found;
    if (!catalog_resolve(call->server, message->model_name, message->model_version, &found,
                         problem))
        return false;
    struct model *model = found.model;
    inference->model = model;
    inference->entry = &model->main;
    model->users++;

    struct parameters *parameters = &inference->parameters;
    const bool readable = parameters_read(message, &request->arena, parameters, problem) &&
                          choose_entry(inference, found.entry_point);
    if (parameters->timeout_ns &&
        inference->arrived_ns + parameters->timeout_ns < inference->deadline_ns)
        inference->deadline_ns = inference->arrived_ns + parameters->timeout_ns;
    inference->step = step_of(inference, message->n_inputs);
    const struct state_key key = {model, found.name, parameters->sequence_id};
    if (!states_check_name(call, &key, &inference->step, problem)) return false;

    const bool accepted = readable && accept_tensors(inference, request);
    return model->main.summary->stateful ? join_state(inference, &key, accepted) : accepted;
}

static void refund(struct inference *inference)
{
    client_refund(inference->call->client, inference->charged_bytes);
    inference->charged_bytes = 0;
}

/* A refused request is not charged for, so nothing of it is kept but its id. One that is too long
 * is dropped whole: cut inside a character, it would make the reply unreadable. */
static void refuse(struct inference *inference, const struct request *request)
{
    const Inference__ModelInferRequest *message = request->decoded.message;
    const bool fits = strlen(message->id) <= MAX_REQUEST_ID_BYTES;
    const char *id = fits ? elk_arena_format(&inference->arena, "%s", message->id) : NULL;
    inference->id = id ? id : "";
    refund(inference);
    inference->refused = true;
}

bool inference_start(struct call *call, struct request *request, struct problem *problem)
{
    const Inference__ModelInferRequest *message = request->decoded.message;
    struct inference *inference = calloc(1, sizeof *inference);
    if (!inference) return fail_out_of_memory(problem);
    inference->call = call;
    inference->arrived_ns = elk_now_ns();
    inference->deadline_ns = call->deadline_ns;
    elk_list_insert_before(&call->inferences, &inference->call_link);
    call->inference_count++;
    if (accept_request(inference, request)) {
        inference->id = message->id;
        inference->model_name = message->model_name;
        inference->arena = request->arena;
        request->arena = (elk_arena){0};
    } else {
        refuse(inference, request);
    }

    event_expect(&inference->event, call, on_finished, inference);
    struct state *state = inference->state;
    if (state) {
        elk_list_insert_before(&state->inferences, &inference->state_link);
        if (inference == FIRST_ITEM(&state->inferences, struct inference, state_link))
            start_on_state(inference);
    } else if (inference->refused) {
        event_post(&inference->event);
    } else {
        run(inference, inference->model->package);
    }
    return true;
}

void inference_abort(struct inference *inference)
{
    if (!inference->request || inference->aborted) return;
    inference->aborted = true;
    elk_request_abort(inference->request);
}

void inference_limit_run_time(struct inference *inference, int64_t now_ns)
{
    const int64_t earliest_ns =
        now_ns - inference->call->server->options->max_run_seconds * ELK_SECOND;
    elk_timing timing = {.size = sizeof timing};
    if (inference->done || !inference->request || inference->arrived_ns > earliest_ns ||
        elk_request_get_timing(inference->request, &timing) != ELK_OK || !timing.started_ns ||
        timing.started_ns > earliest_ns)
        return;
    inference->ran_too_long = true;
    inference_abort(inference);
}

void inference_destroy(struct inference *inference)
{
    struct call *call = inference->call;
    elk_list_remove(&inference->call_link);
    call->inference_count--;
    elk_request_release(inference->request);
    if (inference->model) inference->model->users--;
    refund(inference);
    elk_arena_free(&inference->arena);
    free(inference);
}
