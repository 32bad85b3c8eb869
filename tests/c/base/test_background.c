/* Calls that their caller can stop waiting for. */
#include <semaphore.h>
#include <stdatomic.h>

#include "base/background.h"
#include "base/interrupt.h"
#include "check.h"

static sem_t gate;
static atomic_int clean_ups;

/* As a system call that no interrupt ends. */
static elk_status block_and_fail(void *unused)
{
    (void)unused;
    sem_wait(&gate);
    return elk_fail(ELK_DEVICE_LOST, "its own message");
}

static elk_status sleep_for_ever(void *unused)
{
    (void)unused;
    return elk_sleep_interruptibly(ELK_FOREVER);
}

static void count_clean_up(void *unused)
{
    (void)unused;
    clean_ups++;
}

static bool always(void *unused)
{
    (void)unused;
    return true;
}

static elk_background *start(elk_status (*work)(void *))
{
    elk_background *call;
    clean_ups = 0;
    CHECK_OK(elk_background_start("test", work, count_clean_up, NULL, &call));
    return call;
}

static void a_wait_ends_at_its_deadline_or_an_interrupt_and_can_be_resumed(void)
{
    elk_background *call = start(block_and_fail);
    CHECK_EQUAL(elk_background_wait(call, elk_deadline_in(ELK_MILLISECOND)), ELK_DEADLINE_EXCEEDED);
    elk_set_interrupt_check(always, NULL);
    CHECK_EQUAL(elk_background_wait(call, ELK_FOREVER), ELK_CANCELLED);
    elk_set_interrupt_check(NULL, NULL);
    sem_post(&gate);
    CHECK_OK(elk_background_wait(call, ELK_FOREVER));
    CHECK_EQUAL(elk_background_finish(call), ELK_DEVICE_LOST);
    CHECK(!strcmp(elk_last_error(), "its own message"));
    CHECK_EQUAL(clean_ups, 0);
}

static void abandoning_interrupts_the_work_and_cleans_up(void)
{
    elk_background_abandon(start(sleep_for_ever), ELK_FOREVER);
    CHECK_EQUAL(clean_ups, 1);
    CHECK(!elk_background_any_abandoned());
}

static void work_that_is_held_up_cleans_up_when_it_returns(void)
{
    elk_background_abandon(start(block_and_fail), ELK_MILLISECOND);
    CHECK(elk_background_any_abandoned());
    CHECK_EQUAL(clean_ups, 0);
    sem_post(&gate);
    while (elk_background_any_abandoned()) elk_sleep_until(elk_deadline_in(ELK_MILLISECOND));
    CHECK_EQUAL(clean_ups, 1);
}

int main(void)
{
    sem_init(&gate, 0, 0);
    RUN(a_wait_ends_at_its_deadline_or_an_interrupt_and_can_be_resumed);
    RUN(abandoning_interrupts_the_work_and_cleans_up);
    RUN(work_that_is_held_up_cleans_up_when_it_returns);
    return 0;
}
