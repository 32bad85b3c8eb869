/* Counts how long each call has gone without a reply or a confirmation. */
#include "client/overdue.h"

#include <sodium.h>

#define OVERDUE_AFTER_NS (2 * ELK_SECOND)

/* A longer gap between polls means that this process was stopped, which is no server's fault. */
#define LONGEST_GAP_NS ELK_SECOND

/* How many times as long a call waits while no server can be asked about it. */
enum { PATIENCE_WHILE_UNREACHABLE = 6 };

void elk_overdue_init(elk_overdue_list *list)
{
    uint64_t first;
    randombytes_buf(&first, sizeof first);
    *list = (elk_overdue_list){.last_number = first};
    elk_mutex_init(&list->lock);
    elk_condition_init(&list->changed);
    elk_mutex_lock(&list->lock);
    elk_list_init(&list->waits);
    elk_mutex_unlock(&list->lock);
}

void elk_overdue_destroy(elk_overdue_list *list)
{
    elk_condition_destroy(&list->changed);
    elk_mutex_destroy(&list->lock);
}

uint64_t elk_overdue_number_call(elk_overdue_list *list)
{
    return ++list->last_number;
}

bool elk_overdue_poll(elk_overdue_list *list, elk_reply_wait *wait)
{
    const int64_t now_ns = elk_now_ns();
    elk_mutex_lock(&list->lock);
    const int64_t gap_ns =
        wait->polled_ns ? elk_earlier(now_ns - wait->polled_ns, LONGEST_GAP_NS) : 0;
    wait->polled_ns = now_ns;
    wait->silent_ns +=
        wait->is_overdue && list->unreachable ? gap_ns / PATIENCE_WHILE_UNREACHABLE : gap_ns;
    if (!wait->is_overdue && wait->silent_ns >= OVERDUE_AFTER_NS) {
        if (elk_list_empty(&list->waits)) list->unreachable = false;
        wait->is_overdue = true;
        elk_list_insert_before(&list->waits, &wait->link);
        elk_condition_signal(&list->changed);
    }
    const bool may_wait = wait->silent_ns < ELK_SILENCE_LIMIT_NS;
    elk_mutex_unlock(&list->lock);
    return may_wait;
}

static void start_again(elk_reply_wait *wait)
{
    elk_list_remove(&wait->link);
    wait->is_overdue = wait->is_missing = false;
    wait->silent_ns = 0;
}

void elk_overdue_end(elk_overdue_list *list, elk_reply_wait *wait)
{
    elk_mutex_lock(&list->lock);
    if (wait->is_overdue) elk_list_remove(&wait->link);
    elk_mutex_unlock(&list->lock);
}

size_t elk_overdue_await(elk_overdue_list *list, uint64_t *out_numbers, size_t room)
{
    elk_mutex_lock(&list->lock);
    while (elk_list_empty(&list->waits) && !list->stopped)
        elk_condition_wait(&list->changed, &list->lock);
    size_t count = 0;
    for (elk_link *link = list->waits.next; !list->stopped && link != &list->waits && count < room;
         link = link->next)
        out_numbers[count++] = ELK_CONTAINER(link, elk_reply_wait, link)->number;
    elk_mutex_unlock(&list->lock);
    return count;
}

void elk_overdue_stop(elk_overdue_list *list)
{
    elk_mutex_lock(&list->lock);
    list->stopped = true;
    elk_mutex_unlock(&list->lock);
    elk_condition_signal(&list->changed);
}

void elk_overdue_confirm(elk_overdue_list *list, const uint64_t *numbers, size_t count)
{
    elk_mutex_lock(&list->lock);
    for (elk_link *link = list->waits.next; link != &list->waits;) {
        elk_reply_wait *wait = ELK_CONTAINER(link, elk_reply_wait, link);
        link = link->next;
        wait->is_missing = true;
        for (size_t i = 0; i < count && wait->is_overdue; i++)
            if (numbers[i] == wait->number) start_again(wait);
    }
    elk_mutex_unlock(&list->lock);
}

void elk_overdue_confirm_all(elk_overdue_list *list)
{
    elk_mutex_lock(&list->lock);
    while (!elk_list_empty(&list->waits))
        start_again(ELK_CONTAINER(list->waits.next, elk_reply_wait, link));
    elk_mutex_unlock(&list->lock);
}

void elk_overdue_set_unreachable(elk_overdue_list *list, bool unreachable)
{
    elk_mutex_lock(&list->lock);
    list->unreachable = unreachable;
    elk_mutex_unlock(&list->lock);
}
