/* Messages for the host program's log. */
#ifndef ELK_BASE_LOG_H
#define ELK_BASE_LOG_H

#include "base/status.h"

/* Control characters become '?', so text from a file or a client cannot forge a line. */
void elk_log(elk_log_level level, const char *format, ...) ELK_PRINTF(2);

/* For a thread that works for another, which logs the message itself: this thread's next warning
 * goes to `kept`, which has ELK_MESSAGE_BYTES, and not to the sink. */
void elk_log_keep_next_warning(char *kept);

#endif
