/* Walks the lists of base/list.h by item instead of by link. */
#ifndef ELK_SERVER_SUPPORT_LISTS_H
#define ELK_SERVER_SUPPORT_LISTS_H

#include "base/list.h"

/* The item whose link, `offset` bytes into it, is `link`; NULL if that is the list's head. */
static inline void *list_item(const elk_link *head, elk_link *link, size_t offset)
{
    return link == head ? NULL : (char *)link - offset;
}

#define FIRST_ITEM(head, type, member)                                                             \
    ((type *)list_item(head, (head)->next, offsetof(type, member)))
#define NEXT_ITEM(head, item, member)                                                              \
    list_item(head, (item)->member.next, offsetof(__typeof__(*(item)), member))

/* The body must not remove `item`, which is NULL afterwards unless the body breaks. */
#define FOR_EACH_ITEM(item, head, member)                                                          \
    for ((item) = FIRST_ITEM(head, __typeof__(*(item)), member); (item);                           \
         (item) = NEXT_ITEM(head, item, member))

#endif
