/* One thread accepts connections, relays those that need it, and notices when they close.
 *
 * It keeps a descriptor of its own for each client's socket. gRPC shuts a socket down before it
 * closes its descriptor, so a hang-up shows here whichever side ends the connection. */
#include "server/linux/connections.h"

#include <errno.h>
#include <fcntl.h>
#include <grpc/grpc_posix.h>
#include <grpc/grpc_security.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

#include "base/os/clock.h"
#include "base/os/thread.h"
#include "base/refcount.h"
#include "server/linux/relay.h"
#include "server/support/lists.h"

enum {
    DESCRIPTORS_PER_CONNECTION = 3, /* at most: the client's socket, and a socket pair */
    SPARE_DESCRIPTORS =
        16, /* for the connection being refused, a device being reopened, and so on */
    HTTP2_OPENING_BYTES = 24 + 9, /* the preface, and the header of the first frame */
};

/* For a new client to send its opening, or for a closed connection's last bytes to leave. */
#define TIMEOUT_NS (10 * ELK_SECOND)
#define EXIT_TIMEOUT_NS (2 * ELK_SECOND)

/* A socket in the epoll set. */
struct watch {
    struct record *record;
    int socket; /* -1 if there is none */
    uint32_t events;
};

/* A connection, with what only this file needs of it. */
struct record {
    struct connection connection;
    elk_refcount references;
    struct handover handover;
    struct byte_counter counter;
    elk_link link;

    /* The thread's own, but for the client's socket, which lasts as long as the record. */
    struct watch client, inner; /* `inner` is the relay's end of the socket pair */
    struct relay *relay;
    bool grpc_has_closed;
    int64_t deadline_ns;
    elk_link deadline_link;
};

struct connections {
    grpc_server *grpc;
    grpc_server_credentials *credentials;
    SSL_CTX *tls;
    bool verbose;
    int epoll, exit_event;
    bool has_thread;
    elk_thread thread;

    elk_mutex accept_lock;
    struct listeners *listeners ELK_GUARDED_BY(accept_lock);

    elk_mutex lock ELK_ACQUIRED_AFTER(accept_lock);
    elk_link records ELK_GUARDED_BY(lock); /* newest first, since gRPC's names are reused */

    /* The thread's own. */
    int count, limit;
    uint64_t last_id;
    elk_link deadlines; /* earliest first */
};

static struct record *record_of(struct connection *connection)
{
    return ELK_CONTAINER(connection, struct record, connection);
}

static bool is_relayed(const struct record *record)
{
    return record->counter.method == COUNTED_BY_RELAY;
}

/* For the event loop */

static struct record *find_record(struct connections *connections, const char *peer)
    ELK_REQUIRES(connections->lock)
{
    struct record *record;
    FOR_EACH_ITEM (record, &connections->records, link)
        if (!strcmp(record->handover.names[0], peer) || !strcmp(record->handover.names[1], peer))
            break;
    return record;
}

struct connection *connections_find(struct connections *connections, const char *peer)
{
    elk_mutex_lock(&connections->lock);
    struct record *record = find_record(connections, peer);
    if (record) elk_refcount_retain(&record->references);
    elk_mutex_unlock(&connections->lock);
    return record ? &record->connection : NULL;
}

void connection_release(struct connection *connection)
{
    struct record *record = connection ? record_of(connection) : NULL;
    if (!record || !elk_refcount_release(&record->references)) return;
    close(record->client.socket);
    free(record);
}

void connections_visit(struct connections *connections,
                       void (*visit)(struct connection *connection, void *context), void *context)
{
    elk_mutex_lock(&connections->lock);
    struct record *record;
    FOR_EACH_ITEM (record, &connections->records, link) visit(&record->connection, context);
    elk_mutex_unlock(&connections->lock);
}

void connection_update_count(struct connection *connection)
{
    struct record *record = record_of(connection);
    connection->received_bytes = byte_counter_advance(&record->counter, record->client.socket);
}

/* Serving a connection */

/* A hang-up or an error is reported whatever `events` has. */
static bool set_watch(const struct connections *connections, int operation, struct watch *watch,
                      uint32_t events)
{
    if (operation == EPOLL_CTL_MOD && events == watch->events) return true;
    watch->events = events;
    struct epoll_event wanted = {.events = events, .data.ptr = watch};
    return epoll_ctl(connections->epoll, operation, watch->socket, &wanted) == 0;
}

static void set_deadline(struct connections *connections, struct record *record)
{
    record->deadline_ns = elk_deadline_in(TIMEOUT_NS);
    elk_list_remove(&record->deadline_link);
    elk_list_insert_before(&connections->deadlines, &record->deadline_link);
}

/* gRPC sees the end of its socket, and cancels the connection's calls. */
static void drop(struct connections *connections, struct record *record)
{
    elk_mutex_lock(&connections->lock);
    elk_list_remove(&record->link);
    elk_mutex_unlock(&connections->lock);
    elk_list_remove(&record->deadline_link);
    connections->count--;
    set_watch(connections, EPOLL_CTL_DEL, &record->client, 0);
    shutdown(record->client.socket, SHUT_RDWR);
    relay_destroy(record->relay);
    if (record->inner.socket >= 0) close(record->inner.socket);
    connection_release(&record->connection);
}

/* Returns whether the connection goes on. */
static bool run_relay(const struct connections *connections, struct record *record)
{
    const struct relay_progress progress = relay_run(record->relay, record->grpc_has_closed);
    record->counter.bytes += (int64_t)progress.bytes_to_grpc;
    if (progress.handshake_failure && connections->verbose)
        log_line("refused %s: the TLS handshake failed: %s", record->connection.address,
                 progress.handshake_failure);
    return !progress.finished &&
           set_watch(connections, EPOLL_CTL_MOD, &record->client, progress.client_events) &&
           (record->grpc_has_closed ||
            set_watch(connections, EPOLL_CTL_MOD, &record->inner, progress.grpc_events));
}

static void handle_event(struct connections *connections, struct watch *watch, uint32_t events)
{
    struct record *record = watch->record;
    const bool hung_up = events & (EPOLLHUP | EPOLLRDHUP | EPOLLERR);
    if (hung_up && watch == &record->inner) {
        record->grpc_has_closed = true;
        set_watch(connections, EPOLL_CTL_DEL, watch, 0);
        set_deadline(connections, record);
    }
    if ((hung_up && watch == &record->client) || !run_relay(connections, record))
        drop(connections, record);
}

/* Returns the next deadline. */
static int64_t enforce_deadlines(struct connections *connections)
{
    struct record *record;
    while ((record = FIRST_ITEM(&connections->deadlines, struct record, deadline_link))) {
        if (record->deadline_ns > elk_now_ns()) return record->deadline_ns;
        elk_list_remove(&record->deadline_link);
        if (record->grpc_has_closed ||
            byte_counter_read(&record->counter, record->client.socket) < HTTP2_OPENING_BYTES)
            drop(connections, record);
    }
    return ELK_FOREVER;
}

/* Accepting */

static bool choose_handover(struct connections *connections, struct record *record)
{
    char *address = record->connection.address;
    prepare_client_socket(record->client.socket, address, &record->counter);
    /* A client can reach two listeners from one port, and gRPC would give both the same name. */
    elk_mutex_lock(&connections->lock);
    if (connections->tls || find_record(connections, address))
        record->counter.method = COUNTED_BY_RELAY;
    elk_mutex_unlock(&connections->lock);
    return is_relayed(record)
               ? handover_through_relay(&record->handover)
               : handover_directly(record->client.socket, address, &record->handover);
}

static bool start_watching(const struct connections *connections, struct record *record)
{
    if (!is_relayed(record))
        return set_watch(connections, EPOLL_CTL_ADD, &record->client, EPOLLRDHUP);
    record->relay = relay_create(record->client.socket, record->inner.socket, connections->tls);
    return record->relay && set_watch(connections, EPOLL_CTL_ADD, &record->client, EPOLLIN) &&
           set_watch(connections, EPOLL_CTL_ADD, &record->inner, EPOLLIN);
}

/* Takes `socket`, and closes it if there is no room. */
static void add_connection(struct connections *connections, int socket)
{
    struct record *record =
        connections->count < connections->limit ? calloc(1, sizeof *record) : NULL;
    if (record) record->client = (struct watch){.record = record, .socket = socket};
    if (!record || !choose_handover(connections, record)) {
        free(record);
        close(socket);
        return;
    }
    record->connection.id = ++connections->last_id;
    record->references = 1;
    record->inner = (struct watch){.record = record, .socket = record->handover.relay_socket};
    connections->count++;
    elk_list_init(&record->deadline_link);
    set_deadline(connections, record);
    elk_mutex_lock(&connections->lock);
    elk_list_insert_before(connections->records.next, &record->link);
    elk_mutex_unlock(&connections->lock);

    const int grpc_socket = record->handover.grpc_socket;
    if (start_watching(connections, record)) {
        grpc_server_add_channel_from_fd(connections->grpc, grpc_socket, connections->credentials);
    } else {
        close(grpc_socket);
        drop(connections, record);
    }
}

/* One from each listener, so that a flood of them cannot starve the relays. */
static void accept_connections(struct connections *connections)
{
    bool starved = false;
    elk_mutex_lock(&connections->accept_lock);
    for (size_t i = 0; i < connections->listeners->count; i++) {
        const int socket = accept4(connections->listeners->items[i].descriptor, NULL, NULL,
                                   SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (socket >= 0)
            add_connection(connections, socket);
        else
            starved |= errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM;
    }
    elk_mutex_unlock(&connections->accept_lock);
    /* The listener stays ready, so this thread would spin. */
    if (starved) elk_sleep_until(elk_deadline_in(ELK_MILLISECOND));
}

/* The thread */

static int milliseconds_until(int64_t time_ns)
{
    if (time_ns == ELK_FOREVER) return -1;
    return (int)(elk_later(time_ns - elk_now_ns(), 0) / ELK_MILLISECOND) + 1;
}

static struct record *any_record(struct connections *connections)
{
    elk_mutex_lock(&connections->lock);
    struct record *record = FIRST_ITEM(&connections->records, struct record, link);
    elk_mutex_unlock(&connections->lock);
    return record;
}

/* It takes one event at a time, since handling one may free the record of the next. */
static void *serve(void *argument)
{
    struct connections *connections = argument;
    int64_t exit_ns = ELK_FOREVER;
    for (;;) {
        const int64_t wake_ns = elk_earlier(enforce_deadlines(connections), exit_ns);
        if (exit_ns != ELK_FOREVER && (connections->count == 0 || elk_now_ns() >= exit_ns)) break;
        struct epoll_event event;
        if (epoll_wait(connections->epoll, &event, 1, milliseconds_until(wake_ns)) != 1) continue;
        if (!event.data.ptr) {
            accept_connections(connections);
        } else if (event.data.ptr == &connections->exit_event) {
            exit_ns = elk_deadline_in(EXIT_TIMEOUT_NS);
        } else {
            handle_event(connections, event.data.ptr, event.events);
        }
    }
    for (struct record *record; (record = any_record(connections));) drop(connections, record);
    return NULL;
}

/* Raises the limit on open files as far as it goes, and returns how many of `wanted` fit in it. */
static int make_room(int wanted)
{
    struct rlimit allowed = {0};
    getrlimit(RLIMIT_NOFILE, &allowed);
    const struct rlimit raised = {allowed.rlim_max, allowed.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0) allowed = raised;

    int unused = 0;
    for (int descriptor = 0; unused < wanted * DESCRIPTORS_PER_CONNECTION &&
                             (rlim_t)descriptor + SPARE_DESCRIPTORS < allowed.rlim_cur;
         descriptor++)
        unused += fcntl(descriptor, F_GETFD) < 0;
    return unused / DESCRIPTORS_PER_CONNECTION;
}

static bool create_epoll(struct connections *connections, const struct listeners *listeners)
{
    connections->epoll = epoll_create1(EPOLL_CLOEXEC);
    connections->exit_event = eventfd(0, EFD_CLOEXEC);
    struct epoll_event once = {EPOLLIN | EPOLLONESHOT, {.ptr = &connections->exit_event}};
    struct epoll_event readable = {EPOLLIN, {.ptr = NULL}};
    bool good = connections->epoll >= 0 && connections->exit_event >= 0 &&
                epoll_ctl(connections->epoll, EPOLL_CTL_ADD, connections->exit_event, &once) == 0;
    for (size_t i = 0; good && i < listeners->count; i++)
        good = epoll_ctl(connections->epoll, EPOLL_CTL_ADD, listeners->items[i].descriptor,
                         &readable) == 0;
    return good;
}

bool connections_start(const struct options *options, struct listeners *listeners, SSL_CTX *tls,
                       grpc_server *grpc, struct connections **out_connections,
                       struct problem *problem)
{
    struct connections *connections = *out_connections = malloc(sizeof *connections);
    if (!connections) return fail_out_of_memory(problem);
    *connections = (struct connections){.grpc = grpc,
                                        .credentials = grpc_insecure_server_credentials_create(),
                                        .tls = tls,
                                        .verbose = options->verbose,
                                        .accept_lock = ELK_MUTEX_INITIALIZER,
                                        .listeners = listeners,
                                        .lock = ELK_MUTEX_INITIALIZER};
    elk_mutex_lock(&connections->lock);
    elk_list_init(&connections->records);
    elk_mutex_unlock(&connections->lock);
    elk_list_init(&connections->deadlines);
    if (!create_epoll(connections, listeners))
        return fail(problem, ELK_OUT_OF_MEMORY, "cannot watch sockets: %s", strerror(errno));

    const int limit = options->max_connections;
    connections->limit = make_room(limit);
    if (connections->limit == 0)
        return fail_invalid(problem, "the limit on open files leaves no room for a connection");
    if (connections->limit < limit)
        log_line("the limit on open files leaves room for %d connections, not %d",
                 connections->limit, limit);
    connections->has_thread = os_succeeded(
        elk_thread_start("elk-connections", serve, connections, &connections->thread), problem);
    return connections->has_thread;
}

void connections_stop_accepting(struct connections *connections)
{
    elk_mutex_lock(&connections->accept_lock);
    listeners_close(connections->listeners);
    elk_mutex_unlock(&connections->accept_lock);
}

void connections_destroy(struct connections *connections)
{
    if (!connections) return;
    if (connections->has_thread) {
        eventfd_write(connections->exit_event, 1);
        elk_thread_join(connections->thread);
    }
    if (connections->exit_event >= 0) close(connections->exit_event);
    if (connections->epoll >= 0) close(connections->epoll);
    grpc_server_credentials_release(connections->credentials);
    free(connections);
}
