/* A close is done by a thread of its own, so that its caller can stop waiting for it. */
#ifndef ELK_RUNTIME_HANDLES_CLOSING_H
#define ELK_RUNTIME_HANDLES_CLOSING_H

#include "runtime/handles/stop.h"

/* Stops `scope`, has `work` called once and waits for it, as elk_package_close() describes. The
 * caller keeps what `scope` names alive, and holds no lock. */
elk_status elk_close(const elk_scope *scope, bool cancel, void *(*work)(void *), void *argument);

/* The same for a last release, which has no status and leaves the last error and errno alone. */
void elk_close_on_release(const elk_scope *scope, void *(*work)(void *), void *argument);

#endif
