/* A thread that loads a model on the members that were unreachable at first, once they are back. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_LATE_LOADER_H
#define ELK_BACKENDS_COMPOSITE_POOL_LATE_LOADER_H

#include "base/status.h"

typedef struct elk_late_loader elk_late_loader;

/* Tries the loads again, and returns whether any member is still missing. */
typedef bool (*elk_retry)(void *user_data);

/* Calls `retry` four times a second, on a thread of its own, until it returns false. */
elk_status elk_late_loader_start(elk_retry retry, void *user_data, elk_late_loader **out_loader);

/* Interrupts a retry that is under way, waits for it, and frees `loader`, which may be NULL. */
void elk_late_loader_stop(elk_late_loader *loader);

#endif
