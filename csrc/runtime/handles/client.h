/* The inside of a client. */
#ifndef ELK_RUNTIME_HANDLES_CLIENT_H
#define ELK_RUNTIME_HANDLES_CLIENT_H

#include "runtime/handles/engine.h"

struct elk_client {
    elk_refcount references;
    elk_engine *engine; /* retained */
    int32_t max_pending;
    int32_t pending ELK_GUARDED_BY(engine->lock);
    elk_turns turns ELK_GUARDED_BY(engine->lock);
};

#endif
