/* The memory of requests that are still on their way in, which is gRPC's and common to all. */
#ifndef ELK_SERVER_INTAKE_H
#define ELK_SERVER_INTAKE_H

#include "server/call.h"

/* What gRPC may buffer before it ends calls itself, of any client. The server acts well before. */
size_t intake_quota(const struct options *options);

/* For a call that has just arrived. */
void intake_open(struct call *call);

/* gRPC has been asked for a request, and will buffer all of it. */
void intake_note_receiving(struct call *call);

/* gRPC has handed over a request of `bytes`. */
void intake_note_request(struct call *call, size_t bytes);

/* Nothing more of the call will be received, and gRPC drops what it has. May be repeated. */
void intake_close(struct call *call);

/* If too much is on its way in, refuses calls of the clients that are sending the most. */
void intake_review(struct server *server, int64_t now_ns);

#endif
