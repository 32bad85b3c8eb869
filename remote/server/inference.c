/* Takes a request to the device: directly, or through the queue of its state. */
#include "server/inference.h"

#include <stdlib.h>
#include <string.h>

#include "server/clients.h"

static void take_turn(struct inference *inference);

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
        statistics->items += inference->operands.batch;
        add_duration(&statistics->success, inference->arrived_ns, now_ns);
        add_duration(&statistics->input, inference->arrived_ns, timing.submitted_ns);
        add_duration(&statistics->queue, timing.submitted_ns, timing.started_ns);
        add_duration(&statistics->compute, timing.started_ns, timing.completed_ns);
    }
}

bool inference_has_state_at_stake(const struct inference *inference)
{
    return inference->state && sequence_is_sound(&inference->state->sequence) &&
           !TAILQ_NEXT(inference, state_link);
}

void inference_conclude(struct inference *inference, bool reached, bool followed)
{
    struct state *state = inference->state;
    if (!state) return;
    inference->state = NULL;
    TAILQ_REMOVE(&state->inferences, inference, state_link);
    struct inference *next = TAILQ_FIRST(&state->inferences);

    enum outcome outcome = reached ? OUTCOME_DELIVERED : OUTCOME_UNDELIVERED;
    if (inference->problem.status != ELK_OK)
        outcome = inference->refused ? OUTCOME_REFUSED : OUTCOME_FAILED;
    sequence_conclude(&state->sequence, &inference->step, outcome, followed || next);
    if (next)
        take_turn(next);
    else
        state_settle(state);
}

static void on_finished(void *owner, bool success)
{
    struct inference *inference = owner;
    (void)success;
    if (inference->request) succeeded(elk_request_result(inference->request), &inference->problem);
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
        .batch = inference->operands.batch,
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
    return succeeded(
        elk_submit(package, inference->inputs, inference->outputs, &options, &inference->request),
        &inference->problem);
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
        model_load_again(inference->call->server, state->model, &state->package,
                         &inference->problem);
    event_post(&inference->event);
}

/* Starts the first inference in a state's queue. */
static void take_turn(struct inference *inference)
{
    struct state *state = inference->state;
    const struct step *step = &inference->step;
    struct problem objection;
    if (!sequence_admit(&state->sequence, step, &objection) && !inference->refused)
        inference->problem = objection;
    if (inference->problem.status != ELK_OK) {
        event_post(&inference->event);
    } else if (step->start || (state->sequence.phase == SEQUENCE_NONE && step->has_inputs)) {
        inference->event.handle = on_state_prepared;
        worker_add(&inference->call->server->worker, &inference->chore, prepare_state, inference);
    } else {
        run(inference, state->package);
    }
}

static bool allocate_tensors(struct inference *inference, struct request *request)
{
    const elk_summary *summary = inference->model->summary;
    elk_arena *arena = &request->arena;
    inference->inputs = elk_arena_allocate(arena, summary->input_count, sizeof(void *));
    inference->outputs = elk_arena_allocate(arena, summary->output_count, sizeof(void *));
    inference->output_slices = elk_arena_allocate(arena, summary->output_count, sizeof(grpc_slice));
    if (arena->exceeded) return fail_out_of_memory(&inference->problem);

    for (size_t i = 0; i < summary->output_count; i++) {
        const size_t bytes = elk_description_output(inference->model->description, i)->bytes;
        if (!elk_wire_allocate_slice(bytes * inference->operands.batch,
                                     &inference->output_slices[i]))
            return fail_out_of_memory(&inference->problem);
        inference->output_slice_count++;
        inference->outputs[i] = GRPC_SLICE_START_PTR(inference->output_slices[i]);
    }
    return operands_copy_inputs(request, inference->model, &inference->operands, inference->inputs,
                                &inference->problem);
}

static bool accept_tensors(struct inference *inference, struct request *request)
{
    const Inference__ModelInferRequest *message = request->decoded.message;
    const struct model *model = inference->model;
    struct problem *problem = &inference->problem;
    const bool has_inputs = inference->step.has_inputs;
    if (strlen(message->id) > MAX_REQUEST_ID_BYTES)
        return fail_invalid(problem, "a request's id has at most %d bytes", MAX_REQUEST_ID_BYTES);
    if (has_inputs && !operands_match(request, model, &inference->operands, problem)) return false;

    const uint64_t bytes = request->arena.size + model->item_bytes * inference->operands.batch;
    if (!client_charge(inference->call->client, bytes, problem)) return false;
    inference->charged_bytes = (size_t)bytes;
    return !has_inputs || allocate_tensors(inference, request);
}

static struct step step_of(const struct inference *inference, size_t input_count)
{
    const elk_summary *summary = inference->model->summary;
    struct step step = {.start = inference->parameters.sequence_start,
                        .end = inference->parameters.sequence_end,
                        .call_number = inference->call->number};
    step.has_inputs = input_count > 0 || summary->input_count == 0 || !summary->stateful ||
                      !(step.start || step.end);
    step.repeated =
        summary->stateful && call_find_metadata(inference->call, "grpc-previous-rpc-attempts");
    return step;
}

/* A request that is refused takes its turn too, since later ones may count on it. That includes
 * those of a state that a stream would only now have got. */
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
    struct model *model =
        models_find(call->server, message->model_name, message->model_version, problem);
    if (!model) return false;
    inference->model = model;
    model->users++;

    struct parameters *parameters = &inference->parameters;
    const bool readable = parameters_read(message, &request->arena, parameters, problem);
    if (parameters->timeout_ns &&
        inference->arrived_ns + parameters->timeout_ns < inference->deadline_ns)
        inference->deadline_ns = inference->arrived_ns + parameters->timeout_ns;
    inference->step = step_of(inference, message->n_inputs);
    const struct state_key key = {model, message->model_name, parameters->sequence_id};
    if (!states_check_name(call, &key, &inference->step, problem)) return false;

    const bool accepted = readable && accept_tensors(inference, request);
    return model->summary->stateful ? join_state(inference, &key, accepted) : accepted;
}

/* And the client's charge. The list of outputs is in the request's arena, so this comes first. */
static void release_outputs(struct inference *inference)
{
    while (inference->output_slice_count > 0)
        grpc_slice_unref(inference->output_slices[--inference->output_slice_count]);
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
    release_outputs(inference);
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
    TAILQ_INSERT_TAIL(&call->inferences, inference, call_link);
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
        TAILQ_INSERT_TAIL(&state->inferences, inference, state_link);
        if (inference == TAILQ_FIRST(&state->inferences)) take_turn(inference);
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

void inference_destroy(struct inference *inference)
{
    struct call *call = inference->call;
    TAILQ_REMOVE(&call->inferences, inference, call_link);
    call->inference_count--;
    elk_request_release(inference->request);
    if (inference->model) inference->model->users--;
    release_outputs(inference);
    elk_arena_free(&inference->arena);
    free(inference);
}
