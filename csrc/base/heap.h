/* An intrusive pairing heap: it never allocates, and removes any item in amortised O(log n). */
#ifndef ELK_BASE_HEAP_H
#define ELK_BASE_HEAP_H

#include <stdbool.h>

typedef struct elk_heap_node {
    struct elk_heap_node *child, *sibling;
    struct elk_heap_node *previous; /* the sibling before it, or else its parent */
} elk_heap_node;

typedef struct elk_heap {
    elk_heap_node *first; /* NULL if empty */
    bool (*precedes)(const elk_heap_node *a, const elk_heap_node *b);
} elk_heap;

void elk_heap_insert(elk_heap *heap, elk_heap_node *node);

/* Does nothing to a zeroed node, or to one that has been removed already. */
void elk_heap_remove(elk_heap *heap, elk_heap_node *node);

#endif
