/* Lets a caller end a blocking call, as Python does on Ctrl-C. See elk_set_interrupt_check(). */
#ifndef ELK_BASE_INTERRUPT_H
#define ELK_BASE_INTERRUPT_H

#include "base/os/clock.h"
#include "base/status.h"

/* The longest that a wait on a caller's thread may go without elk_check_interrupt(). */
#define ELK_INTERRUPT_POLL_NS (50 * ELK_MILLISECOND)

/* ELK_CANCELLED if this thread's check says to stop. It runs the host's code, so hold no lock. */
elk_status elk_check_interrupt(void);

/* Whether this thread is inside its check. */
bool elk_is_checking_interrupt(void);

/* Sleeps until `time_ns`, unless elk_check_interrupt() fails first. */
elk_status elk_sleep_interruptibly(int64_t time_ns);

#endif
