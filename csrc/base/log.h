/* Messages for the host program's log. */
#ifndef ELK_BASE_LOG_H
#define ELK_BASE_LOG_H

#include "base/status.h"

/* Control characters become '?', so text from a file or a client cannot forge a line. */
void elk_log(elk_log_level level, const char *format, ...) ELK_PRINTF(2);

/* Copies this thread's next warning to `kept`, which has ELK_MESSAGE_BYTES, instead of logging it.
 * A helper thread uses this so that the thread that it works for can log the warning. */
void elk_log_keep_next_warning(char *kept);

#endif
