/* The calls that have gone without a reply for a while, and how long each may go on waiting.
 *
 * A request may honestly take any time, so its age says nothing. What counts is how long it has
 * been since a server last confirmed that a reply is to come. monitor.c asks for that. */
#ifndef ELK_CLIENT_OVERDUE_H
#define ELK_CLIENT_OVERDUE_H

#include <stdatomic.h>

#include "base/list.h"
#include "base/os/clock.h"
#include "base/os/thread.h"

/* A call is given up after this long without a reply or a confirmation. */
#define ELK_SILENCE_LIMIT_NS (20 * ELK_SECOND)

/* One call's wait for one reply. Once polled, it is guarded by the list's lock. */
typedef struct elk_reply_wait {
    uint64_t number;   /* the call's */
    int64_t silent_ns; /* starts below 0 to allow more time */
    int64_t polled_ns;
    elk_link link;
    bool is_overdue; /* and so in the list */
    bool is_missing; /* a server has answered meanwhile, and did not know it */
} elk_reply_wait;

typedef struct elk_overdue_list {
    _Atomic uint64_t last_number;
    elk_mutex lock;
    elk_condition changed;
    elk_link waits ELK_GUARDED_BY(lock);
    bool unreachable ELK_GUARDED_BY(lock);
    bool stopped ELK_GUARDED_BY(lock);
} elk_overdue_list;

void elk_overdue_init(elk_overdue_list *list);
void elk_overdue_destroy(elk_overdue_list *list);

/* A number for a new call. They start at random, so that no other client has the same. */
uint64_t elk_overdue_number_call(elk_overdue_list *list);

/* For whoever waits. It polls while there is no reply, and gives up when that returns
 * false. If it has polled, it must then end the wait, after which `is_missing` may be read. */
bool elk_overdue_poll(elk_overdue_list *list, elk_reply_wait *wait);
void elk_overdue_end(elk_overdue_list *list, elk_reply_wait *wait);

/* Blocks until a call is overdue, and gives the numbers of up to `room`, oldest first. Returns how
 * many, which is 0 once elk_overdue_stop() has been called. */
size_t elk_overdue_await(elk_overdue_list *list, uint64_t *out_numbers, size_t room);
void elk_overdue_stop(elk_overdue_list *list);

/* Gives the calls that a server has listed their full time again, or all of them. */
void elk_overdue_confirm(elk_overdue_list *list, const uint64_t *numbers, size_t count);
void elk_overdue_confirm_all(elk_overdue_list *list);

/* Whether no server takes new calls, as while one shuts down or recovers its device. It may still
 * finish those that it has, so they wait longer. */
void elk_overdue_set_unreachable(elk_overdue_list *list, bool unreachable);

#endif
