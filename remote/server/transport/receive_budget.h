/* Shares gRPC's receive buffers, which all connections have in common, fairly among clients. */
#ifndef ELK_SERVER_TRANSPORT_RECEIVE_BUDGET_H
#define ELK_SERVER_TRANSPORT_RECEIVE_BUDGET_H

#include "server/server.h"

/* What gRPC may buffer before it ends calls itself, of any client. The server acts well before. */
size_t receive_budget_quota(const struct options *options);

/* If too much is on its way in, refuses calls of the clients that are sending the most. */
void receive_budget_enforce(struct server *server, int64_t now_ns);

#endif
