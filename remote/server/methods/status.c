/* The methods about the server as a whole: its health, its device and its figures. */
#include <stdlib.h>
#include <string.h>

#include "server/methods/methods.h"
#include "wire/descriptions.h"

enum { MAX_LISTED_DEVICES = 256 };

bool server_live(struct call *call, struct request *request, struct problem *problem)
{
    (void)problem;
    Inference__ServerLiveResponse reply = INFERENCE__SERVER_LIVE_RESPONSE__INIT;
    reply.live = true;
    return call_reply_message(call, &reply.base, &request->arena);
}

bool server_ready(struct call *call, struct request *request, struct problem *problem)
{
    (void)problem;
    Inference__ServerReadyResponse reply = INFERENCE__SERVER_READY_RESPONSE__INIT;
    reply.ready = server_is_ready(call->server);
    return call_reply_message(call, &reply.base, &request->arena);
}

bool server_metadata(struct call *call, struct request *request, struct problem *problem)
{
    (void)problem;
    char *extensions[] = {"model_configuration", "model_repository", "schedule_policy", "sequence",
                          "statistics"};
    Inference__ServerMetadataResponse reply = INFERENCE__SERVER_METADATA_RESPONSE__INIT;
    reply.name = "elkhorn";
    reply.version = (char *)elk_version();
    reply.n_extensions = ELK_COUNT_OF(extensions);
    reply.extensions = extensions;
    return call_reply_message(call, &reply.base, &request->arena);
}

struct device_list {
    elk_arena *arena;
    Elkhorn__V1__Device *messages[MAX_LISTED_DEVICES];
    size_t count;
};

static void list_device(void *user_data, const elk_device_info *info)
{
    struct device_list *list = user_data;
    if (list->count == MAX_LISTED_DEVICES) return;
    elk_device_info *copy = elk_arena_allocate(list->arena, 1, sizeof *copy);
    Elkhorn__V1__Device *message = elk_arena_message(list->arena, &elkhorn__v1__device__descriptor);
    if (!copy || !message) return;
    *copy = *info;
    elk_wire_write_device(copy, message);
    list->messages[list->count++] = message;
}

/* A remote device needs two calls besides its requests: one watches the health, and one asks about
 * the requests. */
static uint32_t client_queue_of(const struct options *options)
{
    const int calls = options->max_streams - 2;
    return (uint32_t)(calls < options->max_client_pending ? calls : options->max_client_pending);
}

bool describe_server(struct call *call, struct request *request, struct problem *problem)
{
    const struct server *server = call->server;
    struct device_list list = {.arena = &request->arena};
    if (!succeeded(elk_device_list_members(server->device, list_device, &list), problem))
        return false;
    Elkhorn__V1__Device device = ELKHORN__V1__DEVICE__INIT;
    elk_wire_write_device(elk_device_get_info(server->device), &device);

    Elkhorn__V1__ServerDescription reply = ELKHORN__V1__SERVER_DESCRIPTION__INIT;
    reply.version = (char *)elk_version();
    reply.device = &device;
    reply.n_devices = list.count;
    reply.devices = list.messages;
    reply.capabilities = elk_device_capabilities(server->device);
    reply.healthy = server_is_ready(server);
    reply.accepts_uploads = server->options->allow_upload;
    reply.client_queue = client_queue_of(server->options);
    reply.capacity = (uint32_t)elk_device_capacity(server->device);
    reply.instance = (char *)server->instance;
    reply.max_message_bytes = MEBIBYTES(server->options->max_message_mib);
    reply.max_upload_bytes = MEBIBYTES(server->options->max_upload_mib);
    return call_reply_message(call, &reply.base, &request->arena);
}

/* A device may have to be asked for its figures, so the worker reads them. */
struct reading {
    elk_device_stats stats;
    struct problem problem;
    struct task task;
    struct event event;
};

static void read_statistics(void *owner)
{
    struct reading *reading = owner;
    const struct call *call = reading->event.call;
    if (!call->over)
        succeeded(elk_device_get_stats(call->server->device, &reading->stats), &reading->problem);
    event_post(&reading->event);
}

static void on_statistics_read(void *owner, bool success)
{
    struct reading *reading = owner;
    (void)success;
    Elkhorn__V1__DeviceStatistics reply = ELKHORN__V1__DEVICE_STATISTICS__INIT;
    elk_wire_write_statistics(&reading->stats, &reply);
    if (reading->problem.status == ELK_OK)
        call_reply_message(reading->event.call, &reply.base, NULL);
    else
        call_finish(reading->event.call, &reading->problem);
    free(reading);
}

bool get_statistics(struct call *call, struct request *request, struct problem *problem)
{
    (void)request;
    struct reading *reading = calloc(1, sizeof *reading);
    if (!reading) return fail_out_of_memory(problem);
    reading->stats.size = sizeof reading->stats;
    event_expect(&reading->event, call, on_statistics_read, reading);
    worker_add(&call->server->worker, &reading->task, read_statistics, reading);
    return true;
}

#define STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

static bool asks_for_known_service(const struct request *request)
{
    const char *service =
        ((const Grpc__Health__V1__HealthCheckRequest *)request->decoded.message)->service;
    return !*service || !strcmp(service, ELK_INFERENCE_SERVICE) ||
           !strcmp(service, ELK_REMOTE_SERVICE);
}

static int health_of(const struct server *server)
{
    return server_is_ready(server) ? STATUS(SERVING) : STATUS(NOT_SERVING);
}

static grpc_byte_buffer *write_health(int status)
{
    Grpc__Health__V1__HealthCheckResponse reply = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    reply.status = status;
    return elk_wire_write(&(elk_outgoing){.message = &reply.base});
}

bool health_check(struct call *call, struct request *request, struct problem *problem)
{
    if (!asks_for_known_service(request))
        return fail_with_code(problem, ELK_INVALID_ARGUMENT, GRPC_STATUS_NOT_FOUND,
                              "this server has no such service");
    call_reply(call, write_health(health_of(call->server)));
    return true;
}

bool health_watch(struct call *call, struct request *request, struct problem *problem)
{
    (void)problem;
    call->watched_status =
        asks_for_known_service(request) ? health_of(call->server) : STATUS(SERVICE_UNKNOWN);
    call_send(call, write_health(call->watched_status));
    return true;
}

void advance_health_watch(struct call *call)
{
    const int sent = call->watched_status;
    if (sent == STATUS(UNKNOWN) || call->sending || call->finishing || call->over) return;
    if (sent != STATUS(SERVICE_UNKNOWN)) call->watched_status = health_of(call->server);
    if (call->watched_status != sent)
        call_send(call, write_health(call->watched_status));
    else if (call->server->draining)
        call_finish_for_shutdown(call);
}
