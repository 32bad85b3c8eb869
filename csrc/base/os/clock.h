/* Deadlines on the monotonic clock, elk_now_ns(). */
#ifndef ELK_BASE_OS_CLOCK_H
#define ELK_BASE_OS_CLOCK_H

#include <time.h>

#include "elkhorn/types.h"

#define ELK_MICROSECOND INT64_C(1000)
#define ELK_MILLISECOND INT64_C(1000000)
#define ELK_SECOND INT64_C(1000000000)

/* `time_ns + duration_ns`, saturating at ELK_FOREVER. */
static inline int64_t elk_time_add(int64_t time_ns, int64_t duration_ns)
{
    int64_t sum;
    return __builtin_add_overflow(time_ns, duration_ns, &sum) ? ELK_FOREVER : sum;
}

static inline int64_t elk_deadline_in(int64_t timeout_ns)
{
    return timeout_ns == ELK_FOREVER ? ELK_FOREVER : elk_time_add(elk_now_ns(), timeout_ns);
}

static inline int64_t elk_earlier(int64_t a_ns, int64_t b_ns)
{
    return a_ns < b_ns ? a_ns : b_ns;
}

static inline int64_t elk_later(int64_t a_ns, int64_t b_ns)
{
    return a_ns > b_ns ? a_ns : b_ns;
}

static inline double elk_to_milliseconds(int64_t ns)
{
    return (double)ns / (double)ELK_MILLISECOND;
}

/* Up to a scheduler tick behind elk_now_ns(), and several times quicker to read. */
int64_t elk_coarse_now_ns(void);

/* Time since 1970, for timestamps. It can jump, so deadlines do not use it. */
int64_t elk_wall_clock_ns(void);

struct timespec elk_to_timespec(int64_t time_ns);
void elk_sleep_until(int64_t time_ns);

#endif
