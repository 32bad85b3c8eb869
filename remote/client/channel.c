/* Starts gRPC, and sets up its balancing, health checks and retries. */
#include "client/channel.h"

#include <grpc/support/log.h>

#include "base/os/process.h"
#include "client/credentials.h"
#include "client/host.h"
#include "client/target.h"
#include "wire/names.h"

/* The largest tensor, and room for what surrounds it. */
enum { MAX_REPLY_BYTES = (1 << 30) + (16 << 20) };

/* A stream holds a state, so it is the one call that is never repeated. */
static char service_config[] =
    "{\"loadBalancingConfig\": [{\"round_robin\": {}}],"
    " \"healthCheckConfig\": {\"serviceName\": \"\"},"
    " \"methodConfig\": ["
    "  {\"name\": [{\"service\": \"" ELK_INFERENCE_SERVICE
    "\", \"method\": \"ModelStreamInfer\"}]},"
    "  {\"name\": [{}],"
    "   \"retryPolicy\": {\"maxAttempts\": 4, \"retryableStatusCodes\": [\"UNAVAILABLE\"],"
    "                     \"initialBackoff\": \"0.01s\", \"maxBackoff\": \"0.1s\","
    "                     \"backoffMultiplier\": 2}}]}";

/* gRPC 1.51 writes to standard error unless it is given a sink. Later versions take none. */
#ifdef ELK_GRPC_TAKES_LOG_SINK
static void forward_log(gpr_log_func_args *entry)
{
    elk_host->log(ELK_LOG_INFO, "gRPC: %s", entry->message);
}
#endif

static long grpc_owner; /* written once */

static void start_grpc(void)
{
#ifdef ELK_GRPC_TAKES_LOG_SINK
    gpr_set_log_function(forward_log);
#endif
    /* Its threads inherit the mask, which leaves signals to the host program's own. */
    elk_call_with_signals_blocked(grpc_init);
    grpc_owner = elk_process_id();
}

static elk_status require_grpc(void)
{
    static elk_once once = ELK_ONCE_INITIALIZER;
    elk_call_once(&once, start_grpc);
    if (grpc_owner == elk_process_id()) return ELK_OK;
    return elk_fail(ELK_UNSUPPORTED,
                    "this process was forked from one that had opened a remote device, and gRPC "
                    "does not survive a fork: start processes with 'spawn'");
}

static grpc_arg integer(char *key, int value)
{
    return (grpc_arg){.type = GRPC_ARG_INTEGER, .key = key, .value.integer = value};
}

static grpc_arg text(char *key, char *value)
{
    return (grpc_arg){.type = GRPC_ARG_STRING, .key = key, .value.string = value};
}

static grpc_channel *create(elk_target *target, grpc_channel_credentials *credentials)
{
    grpc_arg settings[] = {
        text("grpc.default_authority", target->authority),
        text("grpc.service_config", service_config),
        integer("grpc.service_config_disable_resolution", 1),
        /* A request that does not fit would not be retried. */
        integer("grpc.per_rpc_retry_buffer_size", INT32_MAX),
        integer("grpc.max_receive_message_length", MAX_REPLY_BYTES),
        /* 1.51 inflates a message before it checks the size. */
        integer("grpc.compression_enabled_algorithms_bitset", 1 << GRPC_COMPRESS_NONE),
        /* $http_proxy and $GRPC_ADDRESS_HTTP_PROXY would divert even loopback. */
        integer("grpc.enable_http_proxy", 0),
        text("grpc.address_http_proxy_enabled_addresses", ""),
        /* Otherwise handles share a connection, and its limit on calls. */
        integer("grpc.use_local_subchannel_pool", 1),
        /* A server that returns is found soon. The "minimum" is the time allowed for connecting. */
        integer("grpc.initial_reconnect_backoff_ms", 100),
        integer("grpc.max_reconnect_backoff_ms", 1000),
        integer("grpc.min_reconnect_backoff_ms", 5000),
        integer("grpc.dns_min_time_between_resolutions_ms", 1000),
        /* A server that freezes, or loses its power, loses its calls. */
        integer("grpc.keepalive_time_ms", 5000),
        integer("grpc.keepalive_timeout_ms", 10000),
        integer("grpc.http2.ping_timeout_ms", 10000),
        integer("grpc.http2.max_pings_without_data", 0),
        integer("grpc.enable_channelz", 0),
    };
    const grpc_channel_args arguments = {ELK_COUNT_OF(settings), settings};
    return grpc_channel_create(target->text, credentials, &arguments);
}

static void add_header(elk_channel *channel, const char *key, grpc_slice value)
{
    channel->headers[channel->header_count++] =
        (grpc_metadata){.key = grpc_slice_from_static_string(key), .value = value};
}

elk_status elk_channel_open(const char *uri, const elk_open_options *options,
                            elk_channel *out_channel)
{
    elk_target target;
    grpc_slice authorization;
    grpc_channel_credentials *credentials = NULL;
    char name[ELK_RANDOM_NAME_BYTES];
    ELK_TRY(require_grpc());
    ELK_TRY(elk_target_resolve(uri, elk_token_needs_protection(options), &target));
    if (!target.secure && !target.is_local) ELK_TRY(elk_check_unencrypted(uri, options));
    ELK_TRY(elk_read_authorization(options, &authorization));
    elk_overdue_list *overdue = malloc(sizeof *overdue);
    elk_spare_buffer *spare_buffer = elk_spare_buffer_create();
    const elk_status status = overdue && spare_buffer
                                  ? elk_read_credentials(options, target.secure, &credentials)
                                  : elk_out_of_memory();
    if (status != ELK_OK) {
        elk_spare_buffer_release(spare_buffer);
        free(overdue);
        grpc_slice_unref(authorization);
        return status;
    }
    elk_overdue_init(overdue);
    *out_channel = (elk_channel){.uri = uri,
                                 .secure = target.secure,
                                 .servers = target.servers,
                                 .grpc = create(&target, credentials),
                                 .overdue = overdue,
                                 .spare_buffer = spare_buffer};
    grpc_channel_credentials_release(credentials);

    elk_wire_random_name(name);
    add_header(out_channel, ELK_METADATA_CLIENT, grpc_slice_from_copied_string(name));
    if (!GRPC_SLICE_IS_EMPTY(authorization))
        add_header(out_channel, ELK_METADATA_AUTHORIZATION, authorization);
    return ELK_OK;
}

void elk_channel_close(elk_channel *channel)
{
    grpc_channel_destroy(channel->grpc);
    for (size_t i = 0; i < channel->header_count; i++) grpc_slice_unref(channel->headers[i].value);
    elk_overdue_destroy(channel->overdue);
    free(channel->overdue);
    elk_spare_buffer_release(channel->spare_buffer);
}
