/* Estimates the bytes that gRPC buffers for a connection's unfinished requests.
 *
 * gRPC says nothing of a request until all of it has arrived. So the estimate is what the
 * connection has received, less the requests that gRPC has handed over. */
#ifndef ELK_SERVER_TRANSPORT_INFLOW_H
#define ELK_SERVER_TRANSPORT_INFLOW_H

#include "server/linux/connections.h"

/* The incoming side of one call. */
struct inflow {
    struct connection *connection; /* borrowed; NULL once no request is to come */
    int64_t received_before;       /* the connection's count when the current request began */
};

/* For a call that has just arrived. `connection` may be NULL. */
void inflow_open(struct inflow *inflow, struct connection *connection);

/* gRPC has been asked for a request, and will buffer all of it. */
void inflow_note_receiving(struct inflow *inflow);

/* gRPC has handed over a request of `bytes`. */
void inflow_note_request(struct inflow *inflow, size_t bytes);

/* The call takes no more requests. `drops_data` if gRPC may be discarding part of one.
 * May be repeated. */
void inflow_close(struct inflow *inflow, bool drops_data);

/* The estimate, as of the last connection_update_count(). */
int64_t inflow_buffered(const struct connection *connection);

/* Lowers the estimate by `bytes`, but not below 0. */
void inflow_deduct(struct connection *connection, int64_t bytes);

#endif
