/* Creates the gRPC server. */
#ifndef ELK_SERVER_TRANSPORT_SETTINGS_H
#define ELK_SERVER_TRANSPORT_SETTINGS_H

#include <grpc/grpc.h>

#include "server/options.h"

/* It has no port of its own: linux/connections.c accepts the connections. */
grpc_server *create_grpc_server(const struct options *options);

#endif
