/* Parses the addresses of --listen, and binds them. */
#include "server/linux/listeners.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/linux/output.h"

#define UNIX_PREFIX "unix:"

enum { HOST_BYTES = ADDRESS_BYTES - 16 };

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

bool listeners_check(const struct options *options, struct problem *problem)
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

static bool is_answered(const struct sockaddr_un *local)
{
    const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0) return false;
    const bool answered =
        connect(probe, (const struct sockaddr *)local, sizeof *local) == 0 || errno == EAGAIN;
    close(probe);
    return answered;
}

/* Returns an errno. An IPv6 socket takes IPv4 connections too. */
static int add_socket(struct listeners *listeners, const void *where, socklen_t size)
{
    struct listener *items = realloc(listeners->items, (listeners->count + 1) * sizeof *items);
    if (!items) return ENOMEM;
    listeners->items = items;

    const int family = ((const struct sockaddr *)where)->sa_family, yes = 1, no = 0;
    const int descriptor = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0) return errno;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    if (family == AF_INET6) setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
    if (bind(descriptor, (const struct sockaddr *)where, size) != 0 ||
        listen(descriptor, SOMAXCONN) != 0) {
        const int error = errno;
        close(descriptor);
        return error;
    }
    items[listeners->count++] = (struct listener){.descriptor = descriptor};
    return 0;
}

/* The functions that listen return NULL, or why they could not. This one replaces a socket that a
 * dead server has left behind. */
static const char *listen_on_path(struct listeners *listeners, const struct sockaddr_un *local)
{
    struct stat facts;
    if (stat(local->sun_path, &facts) == 0 && S_ISSOCK(facts.st_mode) && !is_answered(local))
        unlink(local->sun_path);
    const int error = add_socket(listeners, local, sizeof *local);
    return error ? strerror(error) : NULL;
}

/* A port is at the same place in both kinds of IP address. */
static uint16_t port_of(const struct listener *listener)
{
    struct sockaddr_in6 bound = {0};
    socklen_t size = sizeof bound;
    getsockname(listener->descriptor, (struct sockaddr *)&bound, &size);
    return bound.sin6_family == AF_UNIX ? 0 : ntohs(bound.sin6_port);
}

static bool is_wildcard(const struct sockaddr *where)
{
    const void *either = where;
    return where->sa_family == AF_INET
               ? ((const struct sockaddr_in *)either)->sin_addr.s_addr == INADDR_ANY
               : IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)either)->sin6_addr);
}

/* Either "0.0.0.0" or "[::]" means both protocols, or IPv4 alone on a host without IPv6. */
static int add_ip_socket(struct listeners *listeners, const struct addrinfo *where, uint16_t port)
{
    ((struct sockaddr_in *)(void *)where->ai_addr)->sin_port = htons(port);
    if (!is_wildcard(where->ai_addr))
        return add_socket(listeners, where->ai_addr, where->ai_addrlen);
    const struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    const struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    return add_socket(listeners, &v6, sizeof v6) ? add_socket(listeners, &v4, sizeof v4) : 0;
}

/* Listens on each of the host's addresses that can be bound, all with one port. */
static const char *listen_on_host(struct listeners *listeners, const struct address *address)
{
    struct addrinfo *found;
    const struct addrinfo wanted = {.ai_socktype = SOCK_STREAM};
    int error = getaddrinfo(address->host, address->port, &wanted, &found);
    if (error) return gai_strerror(error);
    const size_t first = listeners->count;
    uint16_t port = (uint16_t)strtol(address->port, NULL, 10);
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        error = add_ip_socket(listeners, each, port);
        if (!error) port = port_of(&listeners->items[first]);
    }
    freeaddrinfo(found);
    return listeners->count > first ? NULL : strerror(error);
}

bool listeners_open(const struct options *options, struct listeners *listeners,
                    struct problem *problem)
{
    for (size_t i = 0; i < options->listen.count; i++) {
        const char *given = options->listen.items[i];
        struct address address;
        if (!parse(given, &address, problem)) return false;
        const size_t first = listeners->count;
        const char *reason = address.local.sun_family == AF_UNIX
                                 ? listen_on_path(listeners, &address.local)
                                 : listen_on_host(listeners, &address);
        if (reason) return fail_invalid(problem, "cannot listen on %s: %s", given, reason);
        for (size_t k = first; k < listeners->count; k++) {
            format(&address, port_of(&listeners->items[k]), listeners->items[k].address);
            listeners->items[k].is_alias = k > first;
        }
    }
    return true;
}

void listeners_close(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++) {
        const char *address = listeners->items[i].address;
        if (!strncmp(address, UNIX_PREFIX, strlen(UNIX_PREFIX)))
            unlink(address + strlen(UNIX_PREFIX));
        close(listeners->items[i].descriptor);
    }
    free(listeners->items);
    *listeners = (struct listeners){0};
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
static bool print_json(const struct listeners *listeners, struct problem *problem)
{
    char *text = NULL;
    size_t size;
    FILE *json = open_memstream(&text, &size);
    if (!json) return fail_out_of_memory(problem);
    fputs("{\"listening\": [", json);
    for (size_t i = 0; i < listeners->count; i++) {
        if (listeners->items[i].is_alias) continue;
        if (i > 0) fputs(", ", json);
        write_json_string(json, listeners->items[i].address);
    }
    fputs("]}\n", json);
    if (fclose(json) == 0 && text) return output_print(text, problem);
    free(text);
    return fail_out_of_memory(problem);
}

bool listeners_announce(const struct options *options, const struct listeners *listeners,
                        struct problem *problem)
{
    for (size_t i = 0; i < listeners->count; i++)
        if (!listeners->items[i].is_alias) log_line("listening on %s", listeners->items[i].address);
    return !options->json || print_json(listeners, problem);
}
