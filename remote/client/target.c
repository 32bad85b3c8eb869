/* Reads "//HOST:PORT,HOST:PORT" and "//unix:PATH". */
#include "client/target.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "client/host.h"
#include "client/lookup.h"

#define UNIX_PREFIX "unix:"

enum { DEFAULT_PORT = 8001, HOST_BYTES = 256 };

typedef struct endpoint {
    char host[HOST_BYTES]; /* in lower case, with no brackets */
    long port;
} endpoint;

typedef struct endpoints {
    const char *socket_path; /* or else the list */
    endpoint list[ELK_MAX_SERVERS];
    int count;
} endpoints;

/* False if it does not fit. */
ELK_PRINTF(3) static bool append(char *text, size_t size, const char *format, ...)
{
    const size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
    return length >= 0 && (size_t)length < size - used;
}

static bool append_endpoint(char text[ELK_URI_BYTES], const endpoint *server)
{
    return strchr(server->host, ':')
               ? append(text, ELK_URI_BYTES, "[%s]:%ld", server->host, server->port)
               : append(text, ELK_URI_BYTES, "%s:%ld", server->host, server->port);
}

/* Each of these returns where it stopped, or NULL for what is misspelt. */

static const char *read_host(const char *text, char host[HOST_BYTES])
{
    const bool bracketed = *text == '[';
    const char *marks = bracketed ? ".:" : ".-_";
    size_t length = 0;
    for (text += bracketed; *text && (isalnum((uint8_t)*text) || strchr(marks, *text)); text++) {
        if (length == HOST_BYTES - 1) return NULL;
        host[length++] = (char)tolower((uint8_t)*text);
    }
    host[length] = '\0';
    if (!bracketed) return length ? text : NULL;
    return *text == ']' && elk_is_ipv6_address(host) ? text + 1 : NULL;
}

static const char *read_endpoint(const char *text, endpoint *server)
{
    server->port = DEFAULT_PORT;
    text = read_host(text + strspn(text, " "), server->host);
    if (!text || *text != ':') return text;
    char *end;
    server->port = strtol(text + 1, &end, 10);
    return isdigit((uint8_t)text[1]) && server->port > 0 && server->port <= UINT16_MAX ? end : NULL;
}

static bool parse(const char *address, endpoints *found)
{
    *found = (endpoints){0};
    if (strncmp(address, "//", 2) != 0) return false;
    const char *text = address + 2;
    if (strncmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0) {
        const char *path = text + strlen(UNIX_PREFIX);
        while (path[0] == '/' && path[1] == '/') path++;
        found->socket_path = path;
        return *path && strlen(path) < ELK_SOCKET_PATH_BYTES;
    }
    while (found->count < ELK_MAX_SERVERS) {
        text = read_endpoint(text, &found->list[found->count++]);
        if (!text) return false;
        if (*text != ',') return !*text || strcmp(text, "/") == 0;
        text++;
    }
    return false;
}

static bool write_uri(const char *scheme, const endpoints *found, char uri[ELK_URI_BYTES])
{
    bool fits = append(uri, ELK_URI_BYTES, "%s://", scheme);
    if (found->socket_path) return append(uri, ELK_URI_BYTES, UNIX_PREFIX "%s", found->socket_path);
    for (int i = 0; fits && i < found->count; i++)
        fits =
            append(uri, ELK_URI_BYTES, i ? "," : "%s", "") && append_endpoint(uri, &found->list[i]);
    return fits;
}

elk_status elk_target_find(const char *scheme, const char *address, elk_device_visitor visit,
                           void *user_data)
{
    endpoints found;
    elk_device_info info = {.kind = "grpc", .name = "Remote device"};
    if (!parse(address, &found) || !write_uri(scheme, &found, info.uri))
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "'%s%s%s' is not a server's address: write %s://HOST:PORT, with up to %d "
                        "of those between commas and IPv6 in brackets, or %s://unix:PATH",
                        scheme, *address ? ":" : "", address, scheme, ELK_MAX_SERVERS, scheme);
    visit(user_data, &info);
    return ELK_OK;
}

static void write_socket_target(const char *path, elk_target *target)
{
    target->servers = 1;
    append(target->authority, sizeof target->authority, "localhost");
    append(target->text, sizeof target->text, UNIX_PREFIX);
    for (const uint8_t *each = (const uint8_t *)path; *each; each++)
        append(target->text, sizeof target->text, isalnum(*each) || *each == '/' ? "%c" : "%%%02X",
               *each);
}

/* gRPC's fixed lists hold one family, so IPv4 is written as IPv6; gRPC connects with either. */
static bool add_address(const elk_ip_address *address, long port, elk_target *target)
{
    const char *number = address->text;
    const char *zone = strchr(number, '%');
    const size_t used = strlen(target->text);
    const bool fits =
        append(target->text, sizeof target->text, "%s[%s%.*s%s%s]:%ld",
               used ? "," : "ipv6:", address->is_v4 ? "::ffff:" : "", (int)strcspn(number, "%"),
               number, zone ? "%25" : "", zone ? zone + 1 : "", port);
    if (!fits) target->text[used] = '\0';
    return fits;
}

static elk_status add_server(const endpoint *server, elk_target *target)
{
    elk_ip_addresses addresses = {0};
    ELK_TRY(elk_look_up(server->host, &addresses));
    /* A machine often has an address of each family. */
    int v4 = 0, v6 = 0;
    for (size_t i = 0; i < addresses.count; i++) {
        const elk_ip_address *each = &addresses.items[i];
        target->is_local &= each->is_local;
        if (add_address(each, server->port, target)) ++*(each->is_v4 ? &v4 : &v6);
    }
    free(addresses.items);
    target->servers += v4 > v6 ? v4 : v6;
    return ELK_OK;
}

/* gRPC's resolver follows a name as its addresses change, but speaks only DNS, not mDNS. */
static bool is_for_dns(const char *host)
{
    const char *dot = strrchr(host, '.'), *last_label = dot ? dot + 1 : host;
    return strcmp(last_label, "local") != 0 && strcmp(last_label, "localhost") != 0;
}

elk_status elk_target_resolve(const char *uri, bool keep_local, elk_target *out_target)
{
    const char *colon = strchr(uri, ':');
    endpoints found;
    if (!colon || !parse(colon + 1, &found))
        return elk_fail(ELK_INTERNAL, "'%s' is not a remote device", uri);
    *out_target = (elk_target){.secure = colon[-1] == 's', .is_local = true};
    if (found.socket_path) {
        write_socket_target(found.socket_path, out_target);
        return ELK_OK;
    }

    append_endpoint(out_target->authority, &found.list[0]);
    for (int i = 0; i < found.count; i++) {
        const elk_status status = add_server(&found.list[i], out_target);
        if (status == ELK_OK) continue;
        if (status != ELK_DEVICE_NOT_FOUND || found.count == 1) return status;
        elk_host->log(ELK_LOG_WARNING, "%s goes without a server: %s", uri, elk_last_error());
    }
    if (out_target->servers == 0) return ELK_DEVICE_NOT_FOUND;
    if (keep_local && out_target->is_local) return ELK_OK;
    if (found.count == 1 && is_for_dns(found.list[0].host))
        snprintf(out_target->text, sizeof out_target->text, "dns:///%s", out_target->authority);
    return ELK_OK;
}
