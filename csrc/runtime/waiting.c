/* Which threads may wait. */
#include "runtime/waiting.h"

#include "base/log.h"
#include "base/thread.h"

static _Thread_local int callback_depth;

void elk_forbid_waiting(void)
{
    callback_depth++;
}

void elk_allow_waiting(void)
{
    callback_depth--;
}

bool elk_may_wait(void)
{
    return callback_depth == 0;
}

elk_status elk_check_may_wait(const char *what)
{
    if (elk_may_wait()) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT,
                    "cannot %s from a completion callback or from a signal handler that "
                    "interrupted a run: it would wait for itself",
                    what);
}

void elk_call_where_waiting_is_allowed(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    if (elk_may_wait())
        work(argument);
    else if (elk_thread_start("elk-close", work, argument, &thread) == ELK_OK)
        pthread_detach(thread);
    else
        elk_log(ELK_LOG_ERROR, "a handle closed in a callback stays open: %s", elk_last_error());
}
