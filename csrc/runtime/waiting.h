/* Code that the runtime calls back must not wait for the runtime: it would wait for itself. */
#ifndef ELK_RUNTIME_WAITING_H
#define ELK_RUNTIME_WAITING_H

#include "base/status.h"

/* Bracket such a call. They nest, and concern the calling thread alone. */
void elk_forbid_waiting(void);
void elk_allow_waiting(void);

bool elk_may_wait(void);

/* Fails, naming `what` was tried, if this thread may not wait. */
elk_status elk_check_may_wait(const char *what);

/* Calls `work` now or, if this thread may not wait, on a thread of its own. */
void elk_call_where_waiting_is_allowed(void *(*work)(void *), void *argument);

#endif
