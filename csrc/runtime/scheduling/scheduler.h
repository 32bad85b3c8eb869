/* Which request runs next. It has no lock, thread or clock of its own, so tests can be exact.
 *
 * Higher priority goes first. Within a priority clients take turns, each first in, first out;
 * but a request whose parameters are resident may overtake, within the bounds below. */
#ifndef ELK_RUNTIME_SCHEDULING_SCHEDULER_H
#define ELK_RUNTIME_SCHEDULING_SCHEDULER_H

#include "base/list.h"
#include "base/os/clock.h"
#include "runtime/scheduling/estimate.h"
#include "runtime/scheduling/ticket.h"

/* The most that may overtake a request to save a parameter upload. */
#define ELK_MAX_OVERTAKING_NS (100 * ELK_MILLISECOND)
enum { ELK_MAX_OVERTAKERS = 32 };

/* Turns are counted for each priority modulo this. Priorities that collide are merely less fair. */
enum { ELK_TURN_LEVELS = 32 };

/* One client's place in the rounds of turns. Starts as {0}. */
typedef struct elk_turns {
    struct {
        uint64_t queued, last_round;
    } levels[ELK_TURN_LEVELS];
} elk_turns;

/* A flow's `held_from` while nothing holds its tickets back. */
#define ELK_NOT_HELD UINT64_MAX

/* The requests of one package. */
typedef struct elk_flow {
    uint64_t cache_token;
    bool in_order; /* one at a time, as submitted, at the highest priority among them */
    elk_estimate estimate;
    elk_package_settings settings;
    uint64_t held_from;      /* tickets from this sequence number on may not start */
    int64_t last_arrival_ns; /* 0 before the first */

    elk_link link;       /* in the scheduler's `flows` */
    elk_link ready_link; /* in the scheduler's `ready`, while anything is queued */
    elk_link queue;      /* tickets, as submitted */
    elk_ticket *ranked;  /* the same, as a tree */
    elk_work active;
} elk_flow;

typedef struct elk_scheduler {
    elk_rates rates;
    elk_link flows, ready;
    elk_link started; /* the active tickets */
    size_t queued, active;
    uint64_t next_sequence;
    uint64_t rounds[ELK_TURN_LEVELS];
    elk_turns anonymous;
    uint64_t resident_token; /* once the active tickets are done; 0 for none */
    int64_t overtaken_ns;    /* since a ticket last started in its proper turn */
    int overtakers;
    int64_t progress_ns; /* when the oldest active ticket had the device to itself */
} elk_scheduler;

void elk_scheduler_init(elk_scheduler *scheduler);

/* Initialises `flow`. Remove it only once it has no tickets. */
void elk_scheduler_add_flow(elk_scheduler *scheduler, elk_flow *flow, const elk_estimate *estimate,
                            uint64_t cache_token, bool in_order);
void elk_scheduler_remove_flow(elk_flow *flow);

/* Makes the ticket of `job` as a request of `flow`'s package, for no client. */
void elk_ticket_init(elk_ticket *ticket, const elk_scheduler *scheduler, elk_flow *flow,
                     const elk_job *job);

/* The ticket's own time, if its parameters are resident. */
int64_t elk_ticket_run_time(const elk_scheduler *scheduler, const elk_ticket *ticket);

void elk_scheduler_enqueue(elk_scheduler *scheduler, elk_ticket *ticket);

/* Takes out a queued ticket that will not run. */
void elk_scheduler_withdraw(elk_scheduler *scheduler, elk_ticket *ticket);

/* Gives a queued ticket the highest priority. */
void elk_scheduler_promote(elk_scheduler *scheduler, elk_ticket *ticket);

/* The queued ticket that should start now, or NULL. Changes nothing. */
elk_ticket *elk_scheduler_next(const elk_scheduler *scheduler);

/* Whether `ticket` is more urgent than every active one, and a batch among them holds it up. */
bool elk_scheduler_should_interrupt(const elk_scheduler *scheduler, const elk_ticket *ticket);

/* Makes a queued ticket active. */
void elk_scheduler_start(elk_scheduler *scheduler, elk_ticket *ticket, int64_t now_ns);

/* Whether a new ticket of `flow` would have the device to itself at once. */
bool elk_scheduler_is_idle_for(const elk_scheduler *scheduler, const elk_flow *flow);

/* Makes a ticket active without queueing it, when no other is active. */
void elk_scheduler_start_alone(elk_scheduler *scheduler, elk_ticket *ticket, int64_t now_ns);

/* Ends an active ticket, and learns from it if it was `measured`. `upload_ns` is the part of its
 * time that went on parameters. */
void elk_scheduler_finish(elk_scheduler *scheduler, elk_ticket *ticket, int64_t now_ns,
                          bool measured, int64_t upload_ns);

/* The oldest queued ticket of `flow`, or NULL. */
elk_ticket *elk_flow_oldest(const elk_flow *flow);

#endif
