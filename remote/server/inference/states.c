/* Creates states within their limits, and frees them when their owner is done. */
#include "server/inference/states.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/transport/clients.h"

static bool check_room(const struct client *client, struct problem *problem)
{
    const int limit = client->server->options->max_states;
    const int share = client_share_of(limit);
    const uint64_t total = (uint64_t)client->server->state_count + 1;
    if (client->state_count >= share ||
        !client_leaves_room((uint64_t)client->state_count, total, (uint64_t)limit))
        return fail(
            problem, ELK_OUT_OF_MEMORY,
            "the server keeps %d states (--max-states) and at most %d for one client, and has %d "
            "and %d; end a stream or a sequence first",
            limit, share, client->server->state_count, client->state_count);
    return true;
}

/* A reply may be lost with its connection, so a sequence does not follow its client to another. A
 * proxy uses any of its connections, and has to name the client's own. */
static uint64_t connection_of(const struct call *call)
{
    return call_find_metadata(call, "x-forwarded-for") ? 0 : call->connection->id;
}

static const struct call *stream_of(const struct call *call)
{
    return call_is_stream(call) ? call : NULL;
}

/* A sequence that has been lost must never look like a new one. */
static bool may_create(const struct call *call, const char *id, const struct step *step,
                       struct problem *problem)
{
    if (*id) return step->start || fail_no_sequence(problem, id, call_is_stream(call));
    return call_is_stream(call) ||
           fail_invalid(problem, "the model is stateful: use a stream, or give a sequence_id");
}

struct state *state_create(const struct call *call, const struct state_key *key,
                           const struct step *step, struct problem *problem)
{
    struct client *client = call->client;
    if (!may_create(call, key->sequence_id, step, problem) || !check_room(client, problem))
        return NULL;
    struct state *state = malloc(sizeof *state);
    if (!state) return (void)fail_out_of_memory(problem), NULL;
    *state = (struct state){.model = key->model,
                            .client = client,
                            .stream = stream_of(call),
                            .connection_id = connection_of(call),
                            .sequence.on_stream = call_is_stream(call)};
    snprintf(state->model_name, sizeof state->model_name, "%s", key->model_name);
    snprintf(state->sequence.id, sizeof state->sequence.id, "%s", key->sequence_id);
    elk_list_init(&state->inferences);
    elk_list_insert_before(client->server->states.next, &state->link);
    client->server->state_count++;
    client->state_count++;
    client->references++;
    state->model->users++;
    return state;
}

/* Two names are two models to a client, even if they lead to one file. */
static bool has_model(const struct state *state, const struct state_key *key)
{
    if (!strcmp(state->model_name, key->model_name)) return true;
    return state->model == key->model &&
           (!strcmp(state->model_name, key->model->id) || !strcmp(key->model_name, key->model->id));
}

struct state *state_find(const struct call *call, const struct state_key *key)
{
    struct state *state;
    FOR_EACH_ITEM (state, &call->server->states, link)
        if (!state->ended && state->client == call->client && state->stream == stream_of(call) &&
            !strcmp(state->sequence.id, key->sequence_id) && has_model(state, key) &&
            state->connection_id == connection_of(call))
            break;
    return state;
}

static void destroy(void *owner)
{
    struct state *state = owner;
    unload_package(state->package);
    free(state);
}

void state_free_if_unused(struct state *state)
{
    state->used_ns = elk_now_ns();
    if (!elk_list_empty(&state->inferences)) return;
    if (!state->ended && state->sequence.phase != SEQUENCE_NONE) return;
    struct server *server = state->client->server;
    elk_list_remove(&state->link);
    server->state_count--;
    state->model->users--;
    state->client->state_count--;
    client_release(state->client);
    worker_add(&server->worker, &state->task, destroy, state);
}

static void end(struct state *state)
{
    state->ended = true;
    state_free_if_unused(state);
}

bool states_check_name(const struct call *call, const struct state_key *key,
                       const struct step *step, struct problem *problem)
{
    struct state *state = state_find(call, key);
    if (!state || state->model == key->model) return true;
    if (step->start) {
        end(state);
        return true;
    }
    return fail_with_code(problem, ELK_INVALID_ARGUMENT, GRPC_STATUS_FAILED_PRECONDITION,
                          "the name '%s' has passed to another file since the sequence began; "
                          "start again with sequence_start",
                          key->model_name);
}

void states_end_stream(const struct call *stream)
{
    const struct server *server = stream->server;
    for (struct state *state = FIRST_ITEM(&server->states, struct state, link), *next; state;
         state = next) {
        next = NEXT_ITEM(&server->states, state, link);
        if (state->stream == stream) end(state);
    }
}

void states_expire(struct server *server, int64_t now_ns)
{
    for (struct state *state = FIRST_ITEM(&server->states, struct state, link), *next; state;
         state = next) {
        next = NEXT_ITEM(&server->states, state, link);
        if (!state->stream && elk_list_empty(&state->inferences) &&
            server_has_waited(server, state->used_ns, now_ns))
            end(state);
    }
}
