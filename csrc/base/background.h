/* Runs a function on a thread of its own, so that its caller can stop waiting for it.
 *
 * It is for system calls that have no timeout. Linux can spend minutes in the reset of a device
 * that does not answer, and no signal ends that. */
#ifndef ELK_BASE_BACKGROUND_H
#define ELK_BASE_BACKGROUND_H

#include "base/status.h"

typedef struct elk_background elk_background;

/* Calls `work` with `argument`. If the call is abandoned, `clean_up` is called after `work`, on the
 * same thread, to release what the caller no longer can. */
elk_status elk_background_start(const char *thread_name, elk_status (*work)(void *),
                                void (*clean_up)(void *), void *argument,
                                elk_background **out_call);

/* ELK_OK once `work` has returned. ELK_DEADLINE_EXCEEDED if `until_ns` passes first, and
 * ELK_CANCELLED if this thread is interrupted. */
elk_status elk_background_wait(elk_background *call, int64_t until_ns);

/* End each call with one of these two. The first is for a call whose `work` has returned, and gives
 * its status and its message. */
elk_status elk_background_finish(elk_background *call);

/* Makes elk_check_interrupt() fail inside `work`, and waits at most `wait_ns` for `clean_up` to
 * return. */
void elk_background_abandon(elk_background *call, int64_t wait_ns);

/* Whether any call of this process has been abandoned and has not yet cleaned up. */
bool elk_background_any_abandoned(void);

#endif
