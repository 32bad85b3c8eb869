/* The limits and timeouts that gRPC enforces. */
#include "server/transport/settings.h"

#include "server/transport/receive_budget.h"

static grpc_arg integer(char *key, int value)
{
    return (grpc_arg){.type = GRPC_ARG_INTEGER, .key = key, .value.integer = value};
}

grpc_server *create_grpc_server(const struct options *options)
{
    const size_t message_bytes = MEBIBYTES(options->max_message_mib);
    grpc_resource_quota *quota = grpc_resource_quota_create("elkhorn");
    grpc_resource_quota_resize(quota, receive_budget_quota(options));

    grpc_arg settings[] = {
        {.type = GRPC_ARG_POINTER,
         .key = "grpc.resource_quota",
         .value.pointer = {quota, grpc_resource_quota_arg_vtable()}},
        integer("grpc.max_receive_message_length", (int)message_bytes),
        integer("grpc.max_concurrent_streams", options->max_streams),
        /* Later versions would refuse calls at random on the way to that limit. */
        integer("grpc.http.overload_protection", 0),
        /* 1.51 inflates a message before it checks the size, and outside the quota. */
        integer("grpc.compression_enabled_algorithms_bitset", 1 << GRPC_COMPRESS_NONE),
        integer("grpc.max_connection_idle_ms", 300000),
        /* A frozen client loses its calls. */
        integer("grpc.keepalive_time_ms", 30000),
        integer("grpc.keepalive_timeout_ms", 10000),
        /* Later versions use this instead, for every ping. On a slow link, the answer to one that
         * measures bandwidth waits behind megabytes of a request. */
        integer("grpc.http2.ping_timeout_ms", 60000),
        integer("grpc.http2.max_pings_without_data", 0),
        integer("grpc.keepalive_permit_without_calls", 1),
        integer("grpc.http2.min_ping_interval_without_data_ms", 4000),
        integer("grpc.enable_channelz", 0),
    };
    const grpc_channel_args arguments = {ELK_COUNT_OF(settings), settings};
    grpc_server *server = grpc_server_create(&arguments, NULL);
    grpc_resource_quota_unref(quota);
    return server;
}
