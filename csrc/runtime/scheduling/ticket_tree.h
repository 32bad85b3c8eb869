/* Queued tickets in the order in which they should run. Each step costs O(log queued). */
#ifndef ELK_RUNTIME_SCHEDULING_TICKET_TREE_H
#define ELK_RUNTIME_SCHEDULING_TICKET_TREE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct elk_ticket elk_ticket;

/* A tree is the pointer to its root, and NULL when empty. */
typedef struct elk_ticket_node {
    elk_ticket *before, *after;
    uint64_t runs; /* of the ticket and of all below it */
} elk_ticket_node;

bool elk_ticket_precedes(const elk_ticket *a, const elk_ticket *b);

/* Both return the new tree. A ticket must not change while it is in one. */
elk_ticket *elk_tree_insert(elk_ticket *tree, elk_ticket *ticket);
elk_ticket *elk_tree_remove(elk_ticket *tree, const elk_ticket *ticket);

/* The tree must not be empty. */
elk_ticket *elk_tree_first(elk_ticket *tree);

uint64_t elk_tree_runs(const elk_ticket *tree);

/* Of the tickets at `priority` or higher. */
uint64_t elk_tree_runs_from(const elk_ticket *tree, int32_t priority);

#endif
