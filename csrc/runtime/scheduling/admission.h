/* Refusing, at submit, a request that would be late or would make a periodic package late. */
#ifndef ELK_RUNTIME_SCHEDULING_ADMISSION_H
#define ELK_RUNTIME_SCHEDULING_ADMISSION_H

#include "runtime/scheduling/scheduler.h"

/* Notes the arrival of `ticket`, which is not queued yet. ELK_DEADLINE_EXCEEDED if it breaks its
 * package's latency tolerance or, when `realtime`, another package's period. */
elk_status elk_admit(const elk_scheduler *scheduler, const elk_ticket *ticket, bool realtime,
                     int64_t now_ns);

/* From now until `ticket`, which is not queued yet, would be done in its turn. */
int64_t elk_time_to_finish(const elk_scheduler *scheduler, const elk_ticket *ticket,
                           int64_t now_ns);

/* ELK_INVALID_ARGUMENT if the times in `settings` do not fit together. */
elk_status elk_check_timing(const elk_package_settings *settings);

#endif
