/* Each thread's interrupt check. */
#include "base/interrupt.h"

static _Thread_local struct {
    elk_interrupt_check check;
    void *user_data;
} current;

static _Thread_local int checks_under_way;

void elk_set_interrupt_check(elk_interrupt_check check, void *user_data)
{
    current.check = check;
    current.user_data = user_data;
}

elk_status elk_check_interrupt(void)
{
    const elk_interrupt_check check = current.check;
    void *user_data = current.user_data;
    if (!check) return ELK_OK;
    /* The check may call into elkhorn, which must neither ask it again nor lose it. */
    elk_set_interrupt_check(NULL, NULL);
    checks_under_way++;
    const bool interrupted = check(user_data);
    checks_under_way--;
    elk_set_interrupt_check(check, user_data);
    return interrupted ? elk_fail(ELK_CANCELLED, "the call was interrupted") : ELK_OK;
}

bool elk_is_checking_interrupt(void)
{
    return checks_under_way > 0;
}

elk_status elk_sleep_interruptibly(int64_t time_ns)
{
    while (elk_now_ns() < time_ns) {
        ELK_TRY(elk_check_interrupt());
        elk_sleep_until(elk_earlier(time_ns, elk_deadline_in(ELK_INTERRUPT_POLL_NS)));
    }
    return ELK_OK;
}
