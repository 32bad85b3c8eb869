/* Addresses, credentials and the settings of the transport. */
#include "server/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <grpc/grpc_security.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

#include "server/connections.h"
#include "server/files.h"
#include "server/intake.h"
#include "server/output.h"

#define UNIX_PREFIX "unix:"

enum { HOST_BYTES = 256, ADDRESS_BYTES = HOST_BYTES + 16 };

struct address {
    struct sockaddr_un local; /* its family is AF_UNIX, or else the rest applies */
    char host[HOST_BYTES];    /* with no brackets */
    const char *port;
};

static bool parse_unix(const char *text, struct address *address, struct problem *problem)
{
    const char *path = text + strlen(UNIX_PREFIX);
    if (!strncmp(path, "///", 3)) path += 2;
    if (!*path || strlen(path) >= sizeof address->local.sun_path)
        return fail_invalid(problem, "the path in '%s' must have 1 to %zu bytes", text,
                            sizeof address->local.sun_path - 1);
    address->local.sun_family = AF_UNIX;
    memcpy(address->local.sun_path, path, strlen(path));
    return true;
}

static bool is_port(const char *text)
{
    return *text && !text[strspn(text, "0123456789")] && strtoull(text, NULL, 10) <= UINT16_MAX;
}

static bool parse(const char *text, struct address *address, struct problem *problem)
{
    *address = (struct address){0};
    if (!strncmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX))) return parse_unix(text, address, problem);

    const char *host = text, *colon = strrchr(text, ':');
    size_t length = colon ? (size_t)(colon - text) : 0;
    const bool bracketed = length >= 2 && text[0] == '[' && colon[-1] == ']';
    if (bracketed) {
        host++;
        length -= 2;
    }
    if (!length || length >= HOST_BYTES || !is_port(colon + 1) ||
        (!bracketed && memchr(host, ':', length)))
        return fail_invalid(problem, "--listen wants HOST:PORT, [IPV6]:PORT or unix:PATH, got '%s'",
                            text);
    memcpy(address->host, host, length);
    /* Never left to the resolver, which could answer with any address. */
    if (!strcasecmp(address->host, "localhost")) snprintf(address->host, HOST_BYTES, "127.0.0.1");
    address->port = colon + 1;
    return true;
}

static bool is_private(const struct address *address)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (address->local.sun_family == AF_UNIX) return true;
    if (inet_pton(AF_INET, address->host, &v4) == 1) return ntohl(v4.s_addr) >> 24 == 127;
    return inet_pton(AF_INET6, address->host, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
}

static bool check_protection(const struct options *options, const char *address,
                             struct problem *problem)
{
    if (options->insecure) return true;
    if (!options->tls_cert)
        return fail_invalid(problem,
                            "'%s' is not a loopback address, so it needs --tls-cert and --tls-key, "
                            "with a token or client certificates; or --insecure, if anyone who "
                            "can reach it may use it and read its traffic",
                            address);
    return options->token || options->tls_client_ca || options->allow_anyone ||
           fail_invalid(problem,
                        "'%s' is not a loopback address, and TLS alone keeps nobody out: give "
                        "--token-file or --tls-client-ca; or --allow-anyone, if anyone who can "
                        "reach it may use it",
                        address);
}

bool listener_check(const struct options *options, struct problem *problem)
{
    for (size_t i = 0; i < options->listen.count; i++) {
        const char *text = options->listen.items[i];
        struct address address;
        if (!parse(text, &address, problem)) return false;
        if (!is_private(&address) && !check_protection(options, text, problem)) return false;
    }
    return true;
}

static void format(const struct address *address, int port, char text[ADDRESS_BYTES])
{
    if (address->local.sun_family == AF_UNIX)
        snprintf(text, ADDRESS_BYTES, UNIX_PREFIX "%s", address->local.sun_path);
    else if (strchr(address->host, ':'))
        snprintf(text, ADDRESS_BYTES, "[%s]:%d", address->host, port);
    else
        snprintf(text, ADDRESS_BYTES, "%s:%d", address->host, port);
}

/* gRPC replaces an existing socket, which is right only if its server has gone. */
static bool is_answered(const struct sockaddr_un *local)
{
    const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0) return false;
    const bool answered =
        connect(probe, (const struct sockaddr *)local, sizeof *local) == 0 || errno == EAGAIN;
    close(probe);
    return answered;
}

static const char *try_to_bind(const struct sockaddr *where, socklen_t size)
{
    const int yes = 1, probe = socket(where->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0) return strerror(errno);
    setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    const char *reason = bind(probe, where, size) == 0 ? NULL : strerror(errno);
    close(probe);
    return reason;
}

/* gRPC says only that it failed, so this binds the address again. NULL if that works. */
static const char *why_not(const struct address *address)
{
    if (address->local.sun_family == AF_UNIX) {
        const char *reason =
            try_to_bind((const struct sockaddr *)&address->local, sizeof address->local);
        if (!reason) unlink(address->local.sun_path);
        return reason;
    }
    struct addrinfo *found;
    const struct addrinfo wanted = {.ai_socktype = SOCK_STREAM};
    const int error = getaddrinfo(address->host, address->port, &wanted, &found);
    if (error) return gai_strerror(error);
    const char *reason = try_to_bind(found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return reason;
}

static bool add_address(grpc_server *server, const char *given,
                        grpc_server_credentials *credentials, char out_bound[ADDRESS_BYTES],
                        struct problem *problem)
{
    struct address address;
    if (!parse(given, &address, problem)) return false;
    if (address.local.sun_family == AF_UNIX && is_answered(&address.local))
        return fail_invalid(problem, "cannot listen on %s: %s", given, strerror(EADDRINUSE));

    format(&address, address.port ? (int)strtol(address.port, NULL, 10) : 0, out_bound);
    const int port = grpc_server_add_http2_port(server, out_bound, credentials);
    if (!port) {
        const char *reason = why_not(&address);
        return fail_invalid(problem, "cannot listen on %s: %s", given,
                            reason ? reason
                                   : "the TLS files are unusable; they must be PEM, and the key "
                                     "must be the certificate's and have no passphrase");
    }
    format(&address, port, out_bound);
    return true;
}

static grpc_server_credentials *create_credentials(const struct options *options, elk_arena *arena,
                                                   struct problem *problem)
{
    if (!options->tls_cert) return grpc_insecure_server_credentials_create();
    grpc_ssl_pem_key_cert_pair own;
    const char *authority = NULL;
    if (!read_text_file(options->tls_cert, arena, &own.cert_chain, problem) ||
        !read_text_file(options->tls_key, arena, &own.private_key, problem) ||
        (options->tls_client_ca &&
         !read_text_file(options->tls_client_ca, arena, &authority, problem)))
        return NULL;
    return grpc_ssl_server_credentials_create_ex(
        authority, &own, 1,
        authority ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                  : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
        NULL);
}

static grpc_arg integer(char *key, int value)
{
    return (grpc_arg){.type = GRPC_ARG_INTEGER, .key = key, .value.integer = value};
}

static grpc_server *create_server(const struct options *options)
{
    const size_t message_bytes = MEBIBYTES(options->max_message_mib);
    grpc_resource_quota *quota = grpc_resource_quota_create("elkhorn");
    grpc_resource_quota_resize(quota, intake_quota(options));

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
        /* Otherwise a second server silently shares the port. */
        integer("grpc.so_reuseport", 0),
        integer("grpc.server_handshake_timeout_ms", 10000),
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
    const grpc_channel_args arguments = {COUNT_OF(settings), settings};
    grpc_server *server = grpc_server_create(&arguments, NULL);
    grpc_resource_quota_unref(quota);
    return server;
}

static void write_json_string(FILE *json, const char *text)
{
    fputc('"', json);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at == '"' || *at == '\\')
            fprintf(json, "\\u%04x", *at);
        else
            fputc(*at, json);
    }
    fputc('"', json);
}

/* For a script that asked for port 0, or that waits for the server to be ready. */
static bool print_json(char (*addresses)[ADDRESS_BYTES], size_t count, struct problem *problem)
{
    char *text = NULL;
    size_t size;
    FILE *json = open_memstream(&text, &size);
    if (!json) return fail_out_of_memory(problem);
    fputs("{\"listening\": [", json);
    for (size_t i = 0; i < count; i++) {
        if (i > 0) fputs(", ", json);
        write_json_string(json, addresses[i]);
    }
    fputs("]}\n", json);
    if (fclose(json) == 0 && text) return output_print(text, problem);
    free(text);
    return fail_out_of_memory(problem);
}

static bool start(const struct options *options, grpc_server *server, elk_arena *arena,
                  struct problem *problem)
{
    const size_t count = options->listen.count;
    char (*bound)[ADDRESS_BYTES] = elk_arena_allocate(arena, count, sizeof *bound);
    if (!bound) return fail_out_of_memory(problem);
    grpc_server_credentials *credentials = create_credentials(options, arena, problem);
    if (!credentials) return false;
    size_t added = 0;
    while (added < count &&
           add_address(server, options->listen.items[added], credentials, bound[added], problem))
        added++;
    grpc_server_credentials_release(credentials);
    if (added < count || !connections_limit(options->max_connections, problem)) return false;

    grpc_server_start(server);
    for (size_t i = 0; i < count; i++) log_line("listening on %s", bound[i]);
    return !options->json || print_json(bound, count, problem);
}

/* gRPC aborts if a server that has an address is destroyed without a shutdown, even unstarted. */
static void give_up(grpc_server *server, grpc_completion_queue *queue)
{
    grpc_server_shutdown_and_notify(server, queue, NULL);
    (void)grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
}

bool listener_start(const struct options *options, grpc_completion_queue *queue,
                    grpc_server **out_server, struct problem *problem)
{
    *out_server = create_server(options);
    grpc_server_register_completion_queue(*out_server, queue, NULL);
    elk_arena arena = {0};
    const bool started = start(options, *out_server, &arena, problem);
    elk_arena_free(&arena);
    if (!started) give_up(*out_server, queue);
    return started;
}
