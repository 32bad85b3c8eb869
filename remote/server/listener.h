/* Where the server listens, and on what terms. */
#ifndef ELK_SERVER_LISTENER_H
#define ELK_SERVER_LISTENER_H

#include <grpc/grpc.h>

#include "server/options.h"

/* Refuses a misspelt address, or one that other machines could reach with less protection than the
 * operator has agreed to. Opens nothing. */
bool listener_check(const struct options *options, struct problem *problem);

/* Creates and starts a server on every address, and logs them. After a failure, `*out_server` has
 * been shut down, for the caller to destroy. */
bool listener_start(const struct options *options, grpc_completion_queue *queue,
                    grpc_server **out_server, struct problem *problem);

#endif
