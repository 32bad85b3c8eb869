/* Merges the lists of names that a pool's servers give. */
#include "backends/composite/pool/names.h"

#include <string.h>

#include "backends/composite/group.h"

typedef struct name_list {
    char **names;
    size_t count, capacity;
    bool incomplete; /* memory ran out */
} name_list;

static void add_name(void *user_data, const char *name)
{
    name_list *list = user_data;
    if (list->count == list->capacity) {
        const size_t capacity = 2 * list->capacity + 1;
        char **names = reallocarray(list->names, capacity, sizeof *names);
        if (names) list->names = names, list->capacity = capacity;
    }
    char *copy = list->count < list->capacity ? strdup(name) : NULL;
    if (copy)
        list->names[list->count++] = copy;
    else
        list->incomplete = true;
}

/* A server that is down must not hide the others' names. */
static elk_status collect_names(const elk_group *group, name_list *list)
{
    elk_status status = ELK_OK;
    bool answered = false;
    for (size_t i = 0; i < group->count; i++) {
        elk_device *device = group->members[i].device;
        if (!(elk_device_capabilities(device) & ELK_CAN_LOAD_BY_NAME)) continue;
        status = elk_device_list_served_names(device, add_name, list);
        if (status == ELK_CANCELLED) return status;
        answered |= status == ELK_OK;
    }
    if (list->incomplete) return elk_out_of_memory();
    return answered ? ELK_OK : status;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

elk_status elk_pool_list_served_names(elk_backend *backend, elk_name_visitor visit, void *user_data)
{
    name_list list = {0};
    const elk_status status = collect_names(elk_group_of(backend), &list);
    if (list.count) qsort(list.names, list.count, sizeof *list.names, compare_names);
    for (size_t i = 0; status == ELK_OK && i < list.count; i++)
        if (i == 0 || strcmp(list.names[i - 1], list.names[i]) != 0)
            visit(user_data, list.names[i]);
    for (size_t i = 0; i < list.count; i++) free(list.names[i]);
    free(list.names);
    return status;
}
