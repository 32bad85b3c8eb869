/* Installs the signal handlers, and tunes glibc and gRPC for a server. */
#include "server/linux/process.h"

#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

static atomic_int stop_signals;

static void count_signal(int number)
{
    (void)number;
    stop_signals++;
}

int process_count_stop_signals(void)
{
    return stop_signals;
}

void process_set_up(void)
{
    const struct sigaction stop = {.sa_handler = count_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGINT, &stop, NULL);
    signal(SIGPIPE, SIG_IGN);

#ifdef __GLIBC__
    /* By default glibc gives each large buffer back to the kernel, and faulting it in again for the
     * next request costs several times as much as everything else. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
#endif

    /* gRPC would log what clients send. */
    setenv("GRPC_VERBOSITY", "NONE", 0);
}
