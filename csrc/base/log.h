/* Messages for the host program's log. */
#ifndef ELK_BASE_LOG_H
#define ELK_BASE_LOG_H

#include "base/status.h"

/* Control characters become '?', so text from a file or a client cannot forge a line. */
void elk_log(elk_log_level level, const char *format, ...) ELK_PRINTF(2);

#endif
