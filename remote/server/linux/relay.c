/* Relays with one buffer for each direction. A buffer is filled only when it is empty, so a slow
 * reader holds back its sender. */
#include "server/linux/relay.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

/* A typical camera frame crosses in one turn. */
enum { BUFFER_BYTES = 192 << 10 };

/* What a transfer returns instead of a number of bytes. */
enum { CLOSED = 0, WOULD_BLOCK = -1 };

struct side {
    int socket;
    SSL *tls;        /* may be NULL */
    uint32_t events; /* that this turn has to wait for */
};

struct buffer {
    size_t start, end;
    bool source_closed, destination_closed;
    char bytes[BUFFER_BYTES];
};

struct relay {
    struct side client, grpc;
    bool in_handshake;
    struct buffer *inbound, *outbound;
};

static struct buffer *create_buffer(void)
{
    /* Not calloc(), so that a quiet connection touches few pages. */
    struct buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) return NULL;
    buffer->start = buffer->end = 0;
    buffer->source_closed = buffer->destination_closed = false;
    return buffer;
}

struct relay *relay_create(int client_socket, int grpc_socket, SSL_CTX *tls)
{
    struct relay *relay = malloc(sizeof *relay);
    if (!relay) return NULL;
    *relay = (struct relay){.client = {.socket = client_socket, .tls = tls ? SSL_new(tls) : NULL},
                            .grpc = {.socket = grpc_socket},
                            .in_handshake = tls != NULL,
                            .inbound = create_buffer(),
                            .outbound = create_buffer()};
    if (relay->inbound && relay->outbound &&
        (!tls || (relay->client.tls && SSL_set_fd(relay->client.tls, client_socket))))
        return relay;
    relay_destroy(relay);
    return NULL;
}

void relay_destroy(struct relay *relay)
{
    if (!relay) return;
    SSL_free(relay->client.tls);
    free(relay->outbound);
    free(relay->inbound);
    free(relay);
}

static ssize_t check_tls(struct side *side, int result)
{
    if (result > 0) return result;
    const int error = SSL_get_error(side->tls, result);
    /* An error left in this thread's queue would be taken for the next connection's. */
    ERR_clear_error();
    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) return CLOSED;
    side->events |= error == SSL_ERROR_WANT_READ ? EPOLLIN : EPOLLOUT;
    return WOULD_BLOCK;
}

static ssize_t check_socket(struct side *side, ssize_t result, uint32_t event)
{
    if (result >= 0) return result;
    if (errno != EAGAIN && errno != EINTR) return CLOSED;
    side->events |= event;
    return WOULD_BLOCK;
}

/* Returns whether it stopped only because the buffer is full. */
static bool fill(struct buffer *buffer, struct side *from)
{
    buffer->start = buffer->end = 0;
    while (buffer->end < BUFFER_BYTES) {
        char *room = buffer->bytes + buffer->end;
        const size_t size = BUFFER_BYTES - buffer->end;
        const ssize_t count = from->tls
                                  ? check_tls(from, SSL_read(from->tls, room, (int)size))
                                  : check_socket(from, recv(from->socket, room, size, 0), EPOLLIN);
        buffer->source_closed = count == CLOSED;
        if (count <= 0) return false;
        buffer->end += (size_t)count;
    }
    return true;
}

/* OpenSSL writes each record by itself. While a TCP socket is corked, it joins them. */
static void set_corked(const struct side *side, int corked)
{
    setsockopt(side->socket, IPPROTO_TCP, TCP_CORK, &corked, sizeof corked);
}

/* Returns the bytes sent. */
static size_t flush(struct buffer *buffer, struct side *to)
{
    const size_t first = buffer->start;
    const bool has_several_records = to->tls && buffer->end - first > SSL3_RT_MAX_PLAIN_LENGTH;
    if (has_several_records) set_corked(to, true);
    while (buffer->start < buffer->end) {
        const char *data = buffer->bytes + buffer->start;
        const size_t size = buffer->end - buffer->start;
        const ssize_t count =
            to->tls ? check_tls(to, SSL_write(to->tls, data, (int)size))
                    : check_socket(to, send(to->socket, data, size, MSG_NOSIGNAL), EPOLLOUT);
        buffer->destination_closed = count == CLOSED;
        if (count <= 0) break;
        buffer->start += (size_t)count;
    }
    if (has_several_records) set_corked(to, false);
    return buffer->start - first;
}

static bool is_empty(const struct buffer *buffer)
{
    return buffer->start == buffer->end;
}

static size_t move(struct buffer *buffer, struct side *from, struct side *to)
{
    if (buffer->destination_closed) return 0;
    const bool may_have_more = !buffer->source_closed && (!is_empty(buffer) || fill(buffer, from));
    const size_t sent = flush(buffer, to);
    /* OpenSSL may have read ahead, so the source's socket cannot be relied on to signal the rest.
     */
    if (may_have_more && !buffer->destination_closed) to->events |= EPOLLOUT;
    return sent;
}

static bool has_ended(const struct buffer *buffer)
{
    return buffer->source_closed && is_empty(buffer);
}

/* NULL unless OpenSSL's last call ended for a reason other than the socket's. */
static const char *explain_handshake(const SSL *tls)
{
    const long verdict = SSL_get_verify_result(tls);
    if (verdict != X509_V_OK) return X509_verify_cert_error_string(verdict);
    return ERR_peek_error() ? ERR_reason_error_string(ERR_peek_error()) : NULL;
}

struct relay_progress relay_run(struct relay *relay, bool grpc_has_closed)
{
    struct side *client = &relay->client, *grpc = &relay->grpc;
    struct relay_progress progress = {0};
    client->events = grpc->events = 0;
    if (relay->in_handshake) {
        /* gRPC gets nothing until the client's certificate, if one is required, has been checked.
         */
        const int accepted = SSL_accept(client->tls);
        const char *reason = explain_handshake(client->tls);
        const ssize_t result = check_tls(client, accepted);
        if (result == CLOSED) progress.handshake_failure = reason;
        relay->in_handshake = result <= 0;
        progress.finished = result == CLOSED || grpc_has_closed;
    }
    if (!relay->in_handshake) {
        if (!grpc_has_closed) progress.bytes_to_grpc = move(relay->inbound, client, grpc);
        move(relay->outbound, grpc, client);
        progress.finished = has_ended(relay->inbound) || has_ended(relay->outbound) ||
                            relay->outbound->destination_closed;
    }
    progress.client_events = client->events;
    progress.grpc_events = grpc->events;
    return progress;
}
