/* The event loop. */
#ifndef ELK_SERVER_LOOP_H
#define ELK_SERVER_LOOP_H

#include "server/server.h"

/* Serves until SIGTERM or SIGINT, and then drains; a second signal ends that. Returns when gRPC has
 * shut down and every call has gone. */
void loop_run(struct server *server);

#endif
