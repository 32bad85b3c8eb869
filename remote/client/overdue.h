/* The calls that have gone without a reply for a while, and how long each may go on waiting.
 *
 * A request may honestly take any time, so its age says nothing. What counts is how long it has
 * been since a server last confirmed that a reply is to come. monitor.c asks for that. */
#ifndef ELK_CLIENT_OVERDUE_H
#define ELK_CLIENT_OVERDUE_H

#include <pthread.h>

#include "base/clock.h"
#include "base/list.h"

/* A call is given up after this long without a reply or a confirmation. */
#define ELK_SILENCE_LIMIT_NS (20 * ELK_SECOND)

/* One call's wait for one reply. Starts as {0}, and is guarded by the list's lock. */
typedef struct elk_wait {
    elk_link link;
    bool is_overdue; /* and so in the list */
    int64_t polled_ns, silent_ns;
} elk_wait;

typedef struct elk_overdue_list {
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    elk_link waits;
    bool unreachable, stopped;
} elk_overdue_list;

void elk_overdue_init(elk_overdue_list *list);
void elk_overdue_destroy(elk_overdue_list *list);

/* For the thread that waits. It polls while there is no reply, and gives up when that returns
 * false. If it has polled, it must then end the wait. */
bool elk_overdue_poll(elk_overdue_list *list, elk_wait *wait);
void elk_overdue_end(elk_overdue_list *list, elk_wait *wait);

/* Blocks until a call is overdue. False once elk_overdue_stop() has been called. */
bool elk_overdue_await(elk_overdue_list *list);
void elk_overdue_stop(elk_overdue_list *list);

/* Gives every overdue call its full time again. */
void elk_overdue_confirm_all(elk_overdue_list *list);

/* Whether no server takes new calls, as while one shuts down or recovers its device. It may still
 * finish those that it has, so they wait longer. */
void elk_overdue_set_unreachable(elk_overdue_list *list, bool unreachable);

#endif
