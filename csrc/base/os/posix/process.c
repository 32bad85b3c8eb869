/* The process's identity and fork handlers, on POSIX. */
#include "base/os/process.h"

#include <pthread.h>
#include <unistd.h>

long elk_process_id(void)
{
    return getpid();
}

void elk_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    pthread_atfork(before, in_parent, in_child);
}
