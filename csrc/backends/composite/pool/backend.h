/* The pool as a backend. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_BACKEND_H
#define ELK_BACKENDS_COMPOSITE_POOL_BACKEND_H

#include "backends/composite/pool/pool.h"

/* With no members yet. NULL if there is no memory. Its backend's `close` frees it. */
elk_pool *elk_pool_create(void);

#endif
