/* The clocks, on clock_gettime(). */
#include "base/os/clock.h"

#include <errno.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * ELK_SECOND + now.tv_nsec;
}

int64_t elk_now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t elk_coarse_now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

int64_t elk_wall_clock_ns(void)
{
    return read_clock(CLOCK_REALTIME);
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
