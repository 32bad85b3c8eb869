/* Creates states within their limits, and frees them when their owner is done. */
#include "server/states.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/clients.h"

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
 * proxy uses any of its connections, and has to name the client's own. Returns a reference. */
static grpc_auth_context *connection_of(const struct call *call)
{
    return call_find_metadata(call, "x-forwarded-for") ? NULL : grpc_call_auth_context(call->grpc);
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
                            .connection = connection_of(call),
                            .sequence.on_stream = call_is_stream(call)};
    snprintf(state->model_name, sizeof state->model_name, "%s", key->model_name);
    snprintf(state->sequence.id, sizeof state->sequence.id, "%s", key->sequence_id);
    TAILQ_INIT(&state->inferences);
    LIST_INSERT_HEAD(&client->server->states, state, link);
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

static bool has_connection(const struct state *state, const struct call *call)
{
    grpc_auth_context *connection = connection_of(call);
    const bool same = connection == state->connection;
    grpc_auth_context_release(connection);
    return same;
}

struct state *state_find(const struct call *call, const struct state_key *key)
{
    struct state *state;
    LIST_FOREACH (state, &call->server->states, link)
        if (!state->ended && state->client == call->client && state->stream == stream_of(call) &&
            !strcmp(state->sequence.id, key->sequence_id) && has_model(state, key) &&
            has_connection(state, call))
            break;
    return state;
}

static void destroy(void *owner)
{
    struct state *state = owner;
    unload_package(state->package);
    free(state);
}

void state_settle(struct state *state)
{
    state->used_ns = elk_now_ns();
    if (!TAILQ_EMPTY(&state->inferences)) return;
    if (!state->ended && state->sequence.phase != SEQUENCE_NONE) return;
    struct server *server = state->client->server;
    LIST_REMOVE(state, link);
    server->state_count--;
    state->model->users--;
    state->client->state_count--;
    client_release(state->client);
    grpc_auth_context_release(state->connection);
    worker_add(&server->worker, &state->chore, destroy, state);
}

static void end(struct state *state)
{
    state->ended = true;
    state_settle(state);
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
    for (struct state *state = LIST_FIRST(&stream->server->states), *next; state; state = next) {
        next = LIST_NEXT(state, link);
        if (state->stream == stream) end(state);
    }
}

void states_expire(struct server *server, int64_t now_ns)
{
    for (struct state *state = LIST_FIRST(&server->states), *next; state; state = next) {
        next = LIST_NEXT(state, link);
        if (!state->stream && TAILQ_EMPTY(&state->inferences) &&
            server_has_waited(server, state->used_ns, now_ns))
            end(state);
    }
}
