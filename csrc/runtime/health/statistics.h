/* What a device has done since it was opened, in constant memory. */
#ifndef ELK_RUNTIME_HEALTH_STATISTICS_H
#define ELK_RUNTIME_HEALTH_STATISTICS_H

#include "elkhorn/device.h"

/* Latencies are counted in 16 buckets for each power of two, so a bucket's middle is within 4%. */
enum { ELK_LATENCY_STEP_BITS = 4, ELK_LATENCY_BUCKETS = 64 << ELK_LATENCY_STEP_BITS };

/* Starts as {opened_ns}. */
typedef struct elk_statistics {
    int64_t opened_ns;
    int64_t busy_ns, busy_since_ns; /* the second is 0 while idle */
    uint64_t succeeded, failed, cancelled, expired, refused, parameter_uploads;
    uint64_t latencies[ELK_LATENCY_BUCKETS];
} elk_statistics;

void elk_statistics_count(elk_statistics *statistics, elk_status outcome, int64_t latency_ns);
void elk_statistics_set_busy(elk_statistics *statistics, bool busy, int64_t now_ns);

/* Fills in the counts, the percentiles and the utilisation. */
void elk_statistics_read(const elk_statistics *statistics, int64_t now_ns, elk_device_stats *stats);

#endif
