/* A ticket is a request as the scheduler sees it. Queued tickets form a tree, in the order in which
 * they should run, on which each step costs O(log queued). */
#ifndef ELK_RUNTIME_SCHEDULING_TICKET_H
#define ELK_RUNTIME_SCHEDULING_TICKET_H

#include "base/list.h"
#include "runtime/scheduling/estimate.h"

typedef struct elk_ticket elk_ticket;

/* A tree is the pointer to its root, and NULL when empty. */
typedef struct elk_ticket_node {
    elk_ticket *before, *after;
    elk_work work; /* of the ticket and of all below it */
} elk_ticket_node;

/* The caller sets the first group of fields. */
struct elk_ticket {
    struct elk_flow *flow;
    struct elk_turns *turns; /* its client's; NULL if it has none */
    int32_t priority;
    bool keeps_turn; /* is never overtaken to save a parameter upload */
    elk_work work;
    elk_workload workload; /* if `work` has other runs */
    int64_t forecast_ns; /* its time with the active tickets', if the backend knows better; or 0 */

    uint64_t sequence, round;
    elk_link link;
    elk_ticket_node node;
};

bool elk_ticket_precedes(const elk_ticket *a, const elk_ticket *b);

/* Both return the new tree. A ticket must not change while it is in one. */
elk_ticket *elk_tree_insert(elk_ticket *tree, elk_ticket *ticket);
elk_ticket *elk_tree_remove(elk_ticket *tree, const elk_ticket *ticket);

/* The tree must not be empty. */
elk_ticket *elk_tree_first(elk_ticket *tree);

elk_work elk_tree_work(const elk_ticket *tree);

/* Of the tickets at `priority` or higher. */
elk_work elk_tree_work_from(const elk_ticket *tree, int32_t priority);

#endif
