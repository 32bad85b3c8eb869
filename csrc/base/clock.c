/* The monotonic clock. */
#include "base/clock.h"

#include <errno.h>

int64_t elk_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * ELK_SECOND + now.tv_nsec;
}

struct timespec elk_to_timespec(int64_t time_ns)
{
    if (time_ns < 0) time_ns = 0;
    return (struct timespec){.tv_sec = time_ns / ELK_SECOND, .tv_nsec = time_ns % ELK_SECOND};
}

void elk_sleep_until(int64_t time_ns)
{
    const struct timespec until = elk_to_timespec(time_ns);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR) continue;
}
