/* Creates states within their limits, and frees them when their owner is done. */
#include "server/states.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/clients.h"

/* A package copies its file, which is the part of its memory that can be known from outside. */
static size_t charge_of(const struct model *model)
{
    return model->source.file.len + model->source.twin.len;
}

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

static struct state *create(const struct state *wanted, struct problem *problem)
{
    struct client *client = wanted->client;
    if (!check_room(client, problem) || !client_charge(client, charge_of(wanted->model), problem))
        return NULL;
    struct state *state = malloc(sizeof *state);
    if (!state) {
        client_refund(client, charge_of(wanted->model));
        return (void)fail_out_of_memory(problem), NULL;
    }
    *state = *wanted;
    TAILQ_INIT(&state->inferences);
    LIST_INSERT_HEAD(&client->server->states, state, link);
    client->server->state_count++;
    client->state_count++;
    client->references++;
    state->model->users++;
    return state;
}

static struct state *find(const struct state *wanted)
{
    struct state *state;
    LIST_FOREACH (state, &wanted->client->server->states, link)
        if (!state->ended && state->model == wanted->model && state->client == wanted->client &&
            state->stream == wanted->stream && !strcmp(state->sequence_id, wanted->sequence_id))
            break;
    return state;
}

/* Unary calls have no stream whose end would say that the state has gone, so a client that has
 * lost its state must hear of it, rather than silently get a new one. */
static bool may_create(const struct state *wanted, const struct sequence *sequence,
                       struct problem *problem)
{
    if (wanted->stream) return true;
    if (!*sequence->id)
        return fail_invalid(problem, "the model is stateful: use a stream, or give a sequence_id");
    return sequence->start ||
           fail_invalid(problem,
                        "this client has no sequence '%s': it has ended or expired, or its first "
                        "request lacked sequence_start",
                        sequence->id);
}

struct state *state_find(struct call *call, struct model *model, const struct sequence *sequence,
                         struct problem *problem)
{
    struct state wanted = {.model = model, .client = call->client};
    if (call->method->traits & METHOD_STREAM) wanted.stream = call;
    snprintf(wanted.sequence_id, sizeof wanted.sequence_id, "%s", sequence->id);

    struct state *state = find(&wanted);
    if (!state && may_create(&wanted, sequence, problem)) state = create(&wanted, problem);
    if (state) state->ended = sequence->end;
    return state;
}

static void destroy(void *owner)
{
    struct state *state = owner;
    elk_package_release(state->package);
    free(state);
}

void state_settle(struct state *state)
{
    state->used_ns = elk_now_ns();
    if (!state->ended || !TAILQ_EMPTY(&state->inferences)) return;
    struct server *server = state->client->server;
    LIST_REMOVE(state, link);
    server->state_count--;
    state->model->users--;
    state->client->state_count--;
    client_refund(state->client, charge_of(state->model));
    client_release(state->client);
    worker_add(&server->worker, &state->chore, destroy, state);
}

static void end(struct state *state)
{
    state->ended = true;
    state_settle(state);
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
