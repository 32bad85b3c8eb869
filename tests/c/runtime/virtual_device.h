/* A scheduler on a virtual clock, whose device takes exactly the times that it is told to. */
#ifndef ELK_TESTS_VIRTUAL_DEVICE_H
#define ELK_TESTS_VIRTUAL_DEVICE_H

#include "check.h"
#include "runtime/scheduling/scheduler.h"

#define MS ELK_MILLISECOND

enum { MAX_TICKETS = 512 };

typedef struct virtual_device {
    elk_scheduler scheduler;
    int64_t now_ns;
    int uploads;
    size_t count;
    elk_ticket tickets[MAX_TICKETS];
} virtual_device;

/* At these rates a cycle and a byte each take a nanosecond. */
static inline void device_init(virtual_device *device)
{
    *device = (virtual_device){.now_ns = ELK_SECOND};
    elk_scheduler_init(&device->scheduler);
    device->scheduler.rates = (elk_rates){1e9, 1e9};
}

/* The estimates come to exactly these times: the model adds a microsecond of its own. */
static inline void add_flow(virtual_device *device, elk_flow *flow, int64_t run_ns,
                            int64_t upload_ns, uint64_t token)
{
    const elk_cost cost = {.cycles = (uint64_t)(run_ns - ELK_MICROSECOND),
                           .upload_bytes = upload_ns ? (uint64_t)(upload_ns - ELK_MICROSECOND) : 0};
    elk_scheduler_add_flow(&device->scheduler, flow,
                           &(elk_estimate){.cost = cost, .native_batch = 1}, token, false);
}

static inline elk_ticket *enqueue_for(virtual_device *device, elk_flow *flow, int32_t priority,
                                      elk_turns *client)
{
    CHECK(device->count < MAX_TICKETS);
    elk_ticket *ticket = &device->tickets[device->count++];
    *ticket = (elk_ticket){.flow = flow, .turns = client, .priority = priority, .work.runs = 1};
    elk_scheduler_enqueue(&device->scheduler, ticket);
    return ticket;
}

static inline elk_ticket *enqueue(virtual_device *device, elk_flow *flow, int32_t priority)
{
    return enqueue_for(device, flow, priority, NULL);
}

/* Runs the next ticket for its modelled time, and returns it; NULL if there is none. */
static inline elk_ticket *run_next(virtual_device *device)
{
    elk_scheduler *scheduler = &device->scheduler;
    elk_ticket *ticket = elk_scheduler_next(scheduler);
    if (!ticket) return NULL;
    const elk_flow *flow = ticket->flow;
    const bool uploads = flow->cache_token && flow->cache_token != scheduler->resident_token;
    const int64_t upload_ns =
        uploads ? (int64_t)flow->estimate.cost.upload_bytes + ELK_MICROSECOND : 0;
    elk_scheduler_start(scheduler, ticket, device->now_ns);
    device->uploads += uploads;
    device->now_ns += upload_ns + (int64_t)flow->estimate.cost.cycles + ELK_MICROSECOND;
    elk_scheduler_finish(scheduler, ticket, device->now_ns, true, upload_ns);
    return ticket;
}

#endif
