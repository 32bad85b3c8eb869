/* Which threads may wait or run callbacks, and waits that can be interrupted. */
#include "runtime/requests/waiting.h"

static _Thread_local int no_waiting_depth, no_callbacks_depth;

void elk_forbid_waiting(void)
{
    no_waiting_depth++;
}

void elk_allow_waiting(void)
{
    no_waiting_depth--;
}

bool elk_may_wait(void)
{
    return no_waiting_depth == 0 && !elk_is_checking_interrupt();
}

elk_status elk_check_may_wait(const char *what)
{
    if (elk_may_wait()) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT,
                    "cannot %s from a completion callback or from a signal handler that "
                    "interrupted another call: it would wait for itself",
                    what);
}

void elk_forbid_callbacks(void)
{
    no_callbacks_depth++;
}

void elk_allow_callbacks(void)
{
    no_callbacks_depth--;
}

bool elk_may_run_callbacks(void)
{
    return no_callbacks_depth == 0;
}

elk_wait elk_wait_begin(int64_t timeout_ns)
{
    return (elk_wait){elk_deadline_in(timeout_ns), elk_deadline_in(ELK_INTERRUPT_POLL_NS)};
}

elk_status elk_wait_step(elk_wait *wait, elk_condition *condition, elk_mutex *lock)
{
    const int64_t now_ns = elk_now_ns();
    if (now_ns >= wait->deadline_ns)
        return elk_fail(ELK_DEADLINE_EXCEEDED, "the wait timed out, and the work is still pending");
    if (now_ns < wait->next_poll_ns) {
        elk_condition_wait_until(condition, lock,
                                 elk_earlier(wait->deadline_ns, wait->next_poll_ns));
        return ELK_OK;
    }
    elk_mutex_unlock(lock);
    const elk_status status = elk_check_interrupt();
    elk_mutex_lock(lock);
    wait->next_poll_ns = elk_deadline_in(ELK_INTERRUPT_POLL_NS);
    return status;
}
