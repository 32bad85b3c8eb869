/* Giving a model to the members that were out of reach when it was loaded, once they are back. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_LATE_LOADER_H
#define ELK_BACKENDS_COMPOSITE_POOL_LATE_LOADER_H

#include "runtime/backend.h"

typedef struct elk_late_loader elk_late_loader;

/* Tries again, and returns whether any member is still awaited. */
typedef bool (*elk_retry)(void *user_data, const elk_model_source *source);

/* Calls `retry` now and then, on a thread of its own and with a copy of `source`. The model's bytes
 * are not copied. */
elk_status elk_late_loader_start(const elk_model_source *source, elk_retry retry, void *user_data,
                                 elk_late_loader **out_loader);

/* Interrupts a retry that is under way, waits for it, and frees `loader`, which may be NULL. */
void elk_late_loader_stop(elk_late_loader *loader);

#endif
