/* Counts, a latency histogram and busy time. */
#include "runtime/health/statistics.h"

enum { STEPS = 1 << ELK_LATENCY_STEP_BITS };

static size_t bucket_of(uint64_t ns)
{
    if (ns < STEPS) return ns;
    const int shift = 63 - __builtin_clzll(ns) - ELK_LATENCY_STEP_BITS;
    return (size_t)shift * STEPS + (ns >> shift);
}

static int64_t middle_of(size_t bucket)
{
    if (bucket < STEPS) return (int64_t)bucket;
    const size_t shift = bucket / STEPS - 1;
    return (int64_t)(((uint64_t)(STEPS + bucket % STEPS) << shift) + (UINT64_C(1) << shift) / 2);
}

void elk_statistics_count(elk_statistics *statistics, elk_status outcome, int64_t latency_ns)
{
    if (outcome == ELK_OK) {
        statistics->succeeded++;
        statistics->latencies[bucket_of(latency_ns > 0 ? (uint64_t)latency_ns : 0)]++;
    } else if (outcome == ELK_CANCELLED) {
        statistics->cancelled++;
    } else if (outcome == ELK_DEADLINE_EXCEEDED) {
        statistics->expired++;
    } else {
        statistics->failed++;
    }
}

void elk_statistics_set_busy(elk_statistics *statistics, bool busy, int64_t now_ns)
{
    if (statistics->busy_since_ns) statistics->busy_ns += now_ns - statistics->busy_since_ns;
    statistics->busy_since_ns = busy ? now_ns : 0;
}

static int64_t percentile(const elk_statistics *statistics, uint64_t percent)
{
    const uint64_t rank = (statistics->succeeded * percent + 99) / 100;
    uint64_t seen = 0;
    for (size_t bucket = 0; bucket < ELK_LATENCY_BUCKETS; bucket++) {
        seen += statistics->latencies[bucket];
        if (seen >= rank) return middle_of(bucket);
    }
    return 0;
}

void elk_statistics_read(const elk_statistics *statistics, int64_t now_ns, elk_device_stats *stats)
{
    stats->succeeded = statistics->succeeded;
    stats->failed = statistics->failed;
    stats->cancelled = statistics->cancelled;
    stats->expired = statistics->expired;
    stats->refused = statistics->refused;
    stats->parameter_uploads = statistics->parameter_uploads;
    stats->latency_p50_ns = percentile(statistics, 50);
    stats->latency_p90_ns = percentile(statistics, 90);
    stats->latency_p99_ns = percentile(statistics, 99);

    const int64_t open_ns = now_ns - statistics->opened_ns;
    const int64_t current_ns = statistics->busy_since_ns ? now_ns - statistics->busy_since_ns : 0;
    stats->utilisation =
        open_ns > 0 ? (double)(statistics->busy_ns + current_ns) / (double)open_ns : 0;
}
