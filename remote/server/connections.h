/* The limit on open connections. */
#ifndef ELK_SERVER_CONNECTIONS_H
#define ELK_SERVER_CONNECTIONS_H

#include "server/problem.h"

/* From now on, connections beyond `count` are closed as they arrive. Call it once, when every
 * other lasting descriptor is open. */
bool connections_limit(int count, struct problem *problem);

#endif
