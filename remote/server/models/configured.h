/* The models that the command line names. */
#ifndef ELK_SERVER_MODELS_CONFIGURED_H
#define ELK_SERVER_MODELS_CONFIGURED_H

#include "server/server.h"

/* Loads them, and adds them and their names to the catalog. Blocks. */
bool load_configured_models(struct server *server, struct problem *problem);

#endif
