/* Seeing a closing package's requests out, whatever else its devices are asked to do. */
#ifndef ELK_RUNTIME_HANDLES_DRAIN_H
#define ELK_RUNTIME_HANDLES_DRAIN_H

#include "runtime/handles/package.h"

/* Waits until nothing uses `package`, which is no longer open. The engine's lock is held, and
 * dropped meanwhile. */
void elk_drain(elk_package *package);

#endif
