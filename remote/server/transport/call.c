/* Admits calls, and turns their operations into gRPC batches and back into events. */
#include "server/transport/call.h"

#include <grpc/support/alloc.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/transport/clients.h"

/* For a request that holds no tensor and no model. */
enum { MAX_SMALL_REQUEST_BYTES = 64 << 10 };

/* Only this many of a client's unary requests are taken in at a time. Flow control holds the rest,
 * so that a burst waits instead of filling gRPC's buffers. */
enum { MAX_RECEIVING_CALLS = 2 };

static void destroy(struct call *call)
{
    /* The thread that posted the last event may still be inside gRPC. */
    elk_mutex_lock(&call->batch_lock);
    elk_mutex_unlock(&call->batch_lock);
    elk_mutex_destroy(&call->batch_lock);
    elk_list_remove(&call->link);
    inflow_close(&call->inflow, true);
    connection_release(call->connection);
    if (call->method) call->server->admitted_calls--;
    if (call->awaits_turn) elk_list_remove(&call->waiting_link);
    if (call->client) client_release(call->client);
    grpc_byte_buffer_destroy(call->outgoing);
    grpc_call_details_destroy(&call->details);
    grpc_metadata_array_destroy(&call->metadata);
    if (call->grpc) grpc_call_unref(call->grpc);
    grpc_slice_unref(call->trailer.value);
    free(call);
}

static void advance(struct call *call)
{
    if (call->method && call->method->advance) call->method->advance(call);
}

void event_expect(struct event *event, struct call *call, void (*handle)(void *, bool), void *owner)
{
    *event = (struct event){call, handle, owner};
    call->pending_events++;
}

static grpc_call_error start_batch(const grpc_op *operations, size_t count, struct event *event)
{
    struct call *call = event->call;
    elk_mutex_lock(&call->batch_lock);
    const grpc_call_error error = grpc_call_start_batch(call->grpc, operations, count, event, NULL);
    elk_mutex_unlock(&call->batch_lock);
    return error;
}

void event_post(struct event *event)
{
    /* An empty batch completes at once, even on a call that has ended. */
    (void)start_batch(NULL, 0, event);
}

void event_handle(struct event *event, bool success)
{
    struct call *call = event->call;
    if (event->handle) event->handle(event->owner, success);
    advance(call);
    if (--call->pending_events == 0) destroy(call);
}

static void start(struct call *call, const grpc_op *operations, size_t count, struct event *event,
                  void (*handle)(void *, bool))
{
    event_expect(event, call, handle, call);
    const grpc_call_error error = start_batch(operations, count, event);
    if (error == GRPC_CALL_OK) return;
    log_line("gRPC refused a batch: %s", grpc_call_error_to_string(error));
    grpc_call_cancel(call->grpc, NULL);
    event_post(event);
}

/* Sending */

struct batch {
    grpc_op operations[3];
    size_t count;
};

/* The headers, if they have not gone yet, and `reply`, if there is one. */
static struct batch begin_batch(struct call *call, grpc_byte_buffer *reply)
{
    struct batch batch = {0};
    if (!call->headers_sent) batch.operations[batch.count++].op = GRPC_OP_SEND_INITIAL_METADATA;
    call->headers_sent = true;
    if (reply) {
        call->outgoing = reply;
        batch.operations[batch.count++] =
            (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = reply};
    }
    call->waiting_since_ns = elk_now_ns();
    return batch;
}

static void finish(struct call *call, grpc_byte_buffer *reply, const struct problem *problem)
{
    if (call->finishing || call->over) {
        grpc_byte_buffer_destroy(reply);
        return;
    }
    call->finishing = true;
    struct batch batch = begin_batch(call, reply);
    grpc_op *last = &batch.operations[batch.count++];
    last->op = GRPC_OP_SEND_STATUS_FROM_SERVER;
    grpc_slice details = grpc_empty_slice();
    if (problem) {
        char number[16];
        snprintf(number, sizeof number, "%d", (int)problem->status);
        call->trailer.key = grpc_slice_from_static_string(ELK_METADATA_STATUS);
        call->trailer.value = grpc_slice_from_copied_string(number);
        details = grpc_slice_from_copied_string(problem->message);
        last->data.send_status_from_server.trailing_metadata_count = 1;
        last->data.send_status_from_server.trailing_metadata = &call->trailer;
        last->data.send_status_from_server.status = problem->code;
        last->data.send_status_from_server.status_details = &details;
        call_log_problem(call, problem);
    }
    start(call, batch.operations, batch.count, &call->finished, NULL);
    grpc_slice_unref(details);
}

void call_finish(struct call *call, const struct problem *problem)
{
    finish(call, NULL, problem);
}

void call_finish_for_shutdown(struct call *call)
{
    struct problem problem;
    (void)fail(&problem, ELK_DEVICE_LOST, "the server is shutting down");
    call_finish(call, &problem);
}

static void finish_out_of_memory(struct call *call)
{
    struct problem problem;
    (void)fail_out_of_memory(&problem);
    call_finish(call, &problem);
}

void call_reply(struct call *call, grpc_byte_buffer *reply)
{
    if (reply)
        finish(call, reply, NULL);
    else
        finish_out_of_memory(call);
}

bool call_reply_message(struct call *call, const ProtobufCMessage *message, const elk_arena *arena)
{
    const bool whole = !arena || !arena->exceeded;
    call_reply(call, whole ? elk_wire_write(&(elk_outgoing){.message = message}) : NULL);
    return true;
}

static void on_sent(void *owner, bool success)
{
    struct call *call = owner;
    grpc_byte_buffer_destroy(call->outgoing);
    call->outgoing = NULL;
    call->sending = false;
    if (!call->finishing) call->waiting_since_ns = 0;
    if (!success) grpc_call_cancel(call->grpc, NULL);
}

void call_send(struct call *call, grpc_byte_buffer *reply)
{
    if (!reply) {
        finish_out_of_memory(call);
        return;
    }
    call->sending = true;
    const struct batch batch = begin_batch(call, reply);
    start(call, batch.operations, batch.count, &call->sent, on_sent);
}

void call_log_problem(const struct call *call, const struct problem *problem)
{
    if (call->server->options->verbose)
        log_line("refused %s: %s", call->connection ? call->connection->address : "a call",
                 problem->message);
}

/* Receiving */

static bool deliver(struct call *call, struct request *request, struct problem *problem)
{
    const struct method *method = call->method;
    const size_t size = grpc_byte_buffer_length(call->incoming);
    if (size > MAX_SMALL_REQUEST_BYTES && !(method->traits & METHOD_LARGE))
        return fail_with_code(problem, ELK_INVALID_ARGUMENT, GRPC_STATUS_RESOURCE_EXHAUSTED,
                              "the request has %zu bytes, and the limit for %s is %d", size,
                              method->path, MAX_SMALL_REQUEST_BYTES);
    const uint32_t payload_field = method->traits & METHOD_TENSORS ? ELK_FIELD_RAW_INPUTS : 0;
    const char *damage = elk_wire_read(call->incoming, method->request_type, payload_field,
                                       &request->arena, &request->decoded);
    if (damage == elk_wire_out_of_memory) return fail_out_of_memory(problem);
    if (damage) return fail_invalid(problem, "the request to %s %s", method->path, damage);
    return method->receive(call, request, problem);
}

static void receive_only_request(struct call *call)
{
    call->waiting_since_ns = elk_now_ns();
    call_receive(call);
}

static void receive_waiting_calls(struct client *client)
{
    while (client->receiving_calls < MAX_RECEIVING_CALLS &&
           !elk_list_empty(&client->waiting_calls)) {
        struct call *call = FIRST_ITEM(&client->waiting_calls, struct call, waiting_link);
        elk_list_remove(&call->waiting_link);
        call->awaits_turn = false;
        client->receiving_calls++;
        receive_only_request(call);
    }
}

static void on_received(void *owner, bool success)
{
    struct call *call = owner;
    struct problem problem;
    struct request request = {0};
    const bool is_stream = call_is_stream(call);
    const bool has_request = success && call->incoming;
    if (has_request) inflow_note_request(&call->inflow, grpc_byte_buffer_length(call->incoming));
    if (!has_request || !is_stream) inflow_close(&call->inflow, !has_request);
    call->receiving = false;
    if (!is_stream) call->waiting_since_ns = 0;

    if (!has_request) {
        call->input_ended = true;
        if (!is_stream && success) {
            (void)fail_invalid(&problem, "%s got no request", call->method->path);
            call_finish(call, &problem);
        }
    } else if (!call->finishing && !call->over && !deliver(call, &request, &problem)) {
        call_finish(call, &problem);
    }
    elk_arena_free(&request.arena);
    grpc_byte_buffer_destroy(call->incoming);
    call->incoming = NULL;
    if (!is_stream && call->client) {
        call->client->receiving_calls--;
        receive_waiting_calls(call->client);
    }
}

void call_receive(struct call *call)
{
    const grpc_op receive = {.op = GRPC_OP_RECV_MESSAGE,
                             .data.recv_message.recv_message = &call->incoming};
    call->receiving = true;
    inflow_note_receiving(&call->inflow);
    start(call, &receive, 1, &call->received, on_received);
}

/* Arriving */

const grpc_slice *call_find_metadata(const struct call *call, const char *key)
{
    for (size_t i = 0; i < call->metadata.count; i++)
        if (!grpc_slice_str_cmp(call->metadata.metadata[i].key, key))
            return &call->metadata.metadata[i].value;
    return NULL;
}

static bool check_token(const struct call *call, struct problem *problem)
{
    const char *token = call->server->options->token;
    if (!token) return true;
    const grpc_slice *given = call_find_metadata(call, ELK_METADATA_AUTHORIZATION);
    const size_t prefix = strlen(ELK_BEARER_PREFIX), length = strlen(token);
    if (given && GRPC_SLICE_LENGTH(*given) == prefix + length) {
        const char *text = (const char *)GRPC_SLICE_START_PTR(*given);
        if (!strncasecmp(text, ELK_BEARER_PREFIX, prefix) &&
            sodium_memcmp(text + prefix, token, length) == 0)
            return true;
    }
    return fail_with_code(problem, ELK_DEVICE_PERMISSION, GRPC_STATUS_UNAUTHENTICATED, "%s",
                          given ? "the token is wrong" : "this server needs a bearer token");
}

static bool admit(struct call *call, struct problem *problem)
{
    struct server *server = call->server;
    const grpc_slice *path = &call->details.method;
    const struct method *method = server->methods;
    while (method->path && grpc_slice_str_cmp(*path, method->path) != 0) method++;

    if (!call->connection) return fail(problem, ELK_DEVICE_LOST, "the connection has closed");
    if (!(method->traits & METHOD_PUBLIC) && !check_token(call, problem)) return false;
    if (!method->path)
        return fail(problem, ELK_UNSUPPORTED, "this server has no method '%.*s'",
                    (int)GRPC_SLICE_LENGTH(*path), (const char *)GRPC_SLICE_START_PTR(*path));
    if (server->admitted_calls >= server->options->max_calls)
        return fail(problem, ELK_QUEUE_FULL, "the server has its %d calls (--max-calls); try again",
                    server->admitted_calls);
    if (method->traits & METHOD_LARGE) {
        call->client = client_find(server, call->connection->id,
                                   call_find_metadata(call, ELK_METADATA_CLIENT), problem);
        if (!call->client) return false;
    }
    call->method = method;
    server->admitted_calls++;
    return true;
}

static int64_t to_own_clock(gpr_timespec deadline)
{
    const gpr_timespec left = gpr_time_sub(gpr_convert_clock_type(deadline, GPR_CLOCK_MONOTONIC),
                                           gpr_now(GPR_CLOCK_MONOTONIC));
    if (left.tv_sec > INT32_MAX) return ELK_FOREVER;
    return elk_now_ns() + (left.tv_sec < 0 ? 0 : left.tv_sec * ELK_SECOND + left.tv_nsec);
}

static void on_closed(void *owner, bool success)
{
    struct call *call = owner;
    (void)success;
    call->over = true;
}

static void on_arrived(void *owner, bool success)
{
    struct call *call = owner;
    if (!success) return;
    const grpc_op watch = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                           .data.recv_close_on_server.cancelled = &call->cancelled};
    start(call, &watch, 1, &call->closed, on_closed);
    call->server->awaited_calls--;
    call->deadline_ns = to_own_clock(call->details.deadline);
    call->number = call->server->arrived_calls++;
    char *peer = grpc_call_get_peer(call->grpc);
    call->connection = connections_find(call->server->connections, peer);
    gpr_free(peer);
    inflow_open(&call->inflow, call->connection);

    struct problem problem;
    if (!admit(call, &problem)) {
        call_finish(call, &problem);
    } else if (!call->client) {
        receive_only_request(call);
    } else if (!call_is_stream(call)) {
        call->awaits_turn = true;
        elk_list_insert_before(&call->client->waiting_calls, &call->waiting_link);
        receive_waiting_calls(call->client);
    }
}

bool call_await(struct server *server)
{
    struct call *call = calloc(1, sizeof *call);
    if (!call) return false;
    call->server = server;
    elk_mutex_init(&call->batch_lock);
    elk_list_init(&call->inferences);
    grpc_call_details_init(&call->details);
    grpc_metadata_array_init(&call->metadata);
    elk_list_insert_before(server->calls.next, &call->link);

    event_expect(&call->arrived, call, on_arrived, call);
    if (grpc_server_request_call(server->grpc, &call->grpc, &call->details, &call->metadata,
                                 server->queue, server->queue, &call->arrived) != GRPC_CALL_OK) {
        destroy(call);
        return false;
    }
    server->awaited_calls++;
    return true;
}

/* gRPC does not promise to tell the client why a call was cancelled, so that is only for a call
 * whose status would wait behind an unread reply. */
void call_end_now(struct call *call, const struct problem *problem)
{
    call->waiting_since_ns = 0;
    if (call->sending || call->finishing)
        grpc_call_cancel_with_status(call->grpc, problem->code, problem->message, NULL);
    else
        call_finish(call, problem);
}

void call_tick(struct call *call, int64_t now_ns)
{
    if (call->waiting_since_ns && server_has_waited(call->server, call->waiting_since_ns, now_ns)) {
        struct problem problem;
        (void)fail(&problem, ELK_DEADLINE_EXCEEDED, "the client has stalled (--idle-seconds)");
        call_end_now(call, &problem);
    }
    advance(call);
}
