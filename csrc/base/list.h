/* An intrusive, circular, doubly linked list. The head is a link that belongs to no item. */
#ifndef ELK_BASE_LIST_H
#define ELK_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct elk_link {
    struct elk_link *previous, *next;
} elk_link;

#define ELK_CONTAINER(pointer, type, member)                                                       \
    ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

/* Declares `link`. The body must not remove it. */
#define ELK_FOR_EACH(link, head)                                                                   \
    for (elk_link * (link) = (head)->next; (link) != (head); (link) = (link)->next)

/* An initializer for `head`. */
#define ELK_EMPTY_LIST(head) {&(head), &(head)}

static inline void elk_list_init(elk_link *head)
{
    head->previous = head->next = head;
}

static inline bool elk_list_empty(const elk_link *head)
{
    return head->next == head;
}

/* With the head as `position`, this appends. */
static inline void elk_list_insert_before(elk_link *position, elk_link *link)
{
    link->previous = position->previous;
    link->next = position;
    position->previous->next = link;
    position->previous = link;
}

/* Leaves `link` as an empty list, so that removing it again is harmless. */
static inline void elk_list_remove(elk_link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    elk_list_init(link);
}

#endif
