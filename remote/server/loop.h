/* The event loop. */
#ifndef ELK_SERVER_LOOP_H
#define ELK_SERVER_LOOP_H

#include "server/server.h"

/* From now on, SIGTERM and SIGINT make loop_run() drain and return. A second one ends the drain. */
void loop_catch_signals(void);

/* Serves until a signal, and returns when gRPC has shut down and every call has gone. */
void loop_run(struct server *server);

#endif
