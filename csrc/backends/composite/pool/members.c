/* Finds and opens the members of a pool.
 *
 * Every name is looked up before any device is opened, because a stick that has been given its
 * firmware leaves the bus for a while, and the others' numbers shift. */
#include "backends/composite/pool/members.h"

#include <stdio.h>
#include <string.h>

#include "backends/composite/pool/opener.h"
#include "base/log.h"

elk_status elk_pool_for_each_name(const char *list,
                                  elk_status (*use)(void *state, const char *name), void *state)
{
    char copy[ELK_URI_BYTES];
    snprintf(copy, sizeof copy, "%s", list);
    char *rest = copy;
    for (int count = 1; rest; count++) {
        const char *name = strsep(&rest, ELK_POOL_SEPARATOR);
        if (count > ELK_MAX_MEMBERS)
            return elk_fail(ELK_INVALID_ARGUMENT, "a pool has at most %d members", ELK_MAX_MEMBERS);
        if (!name[0] || strncmp(name, ELK_POOL_SCHEME ":", strlen(ELK_POOL_SCHEME ":")) == 0)
            return elk_fail(ELK_INVALID_ARGUMENT,
                            "'" ELK_POOL_SCHEME
                            ":%s' is misspelt: write one list of devices with '" ELK_POOL_SEPARATOR
                            "' between them, such as pool:usb:0+pci:0",
                            list);
        ELK_TRY(use(state, name));
    }
    return ELK_OK;
}

/* One name of the list, and the devices that it can mean, in order of preference. */
typedef struct entry {
    char name[ELK_URI_BYTES];
    bool takes_all; /* it is "pool": every available Edge TPU, and not just the first */
    elk_device_info *devices;
    size_t count;
    bool incomplete; /* memory ran out */
} entry;

typedef struct member_list {
    size_t count;
    entry entries[ELK_MAX_MEMBERS];
} member_list;

static void add_candidate(void *user_data, const elk_device_info *info)
{
    entry *named = user_data;
    if (named->takes_all && !info->accelerator) return;
    elk_device_info *devices = reallocarray(named->devices, named->count + 1, sizeof *devices);
    if (devices) {
        named->devices = devices;
        devices[named->count++] = *info;
    } else {
        named->incomplete = true;
    }
}

static elk_status look_up(void *user_data, const char *name)
{
    member_list *wanted = user_data;
    entry *named = &wanted->entries[wanted->count++];
    snprintf(named->name, sizeof named->name, "%s", name);
    named->takes_all = strcmp(name, ELK_POOL_SCHEME) == 0;
    ELK_TRY(named->takes_all ? elk_list_devices(add_candidate, named)
                             : elk_member_find(name, add_candidate, named));
    return named->incomplete ? elk_out_of_memory() : ELK_OK;
}

/* Those that will be the members if every one of them opens. */
static void start_opening(const member_list *wanted, elk_opener *opener)
{
    for (const entry *named = wanted->entries; named < wanted->entries + wanted->count; named++)
        for (size_t i = 0; i < named->count; i++)
            if (elk_opener_start(opener, &named->devices[i]) && !named->takes_all) break;
}

static elk_status add_device(elk_group *group, elk_opener *opener, const elk_device_info *info)
{
    elk_device *device;
    ELK_TRY(elk_opener_take(opener, info, &device));
    const bool added = elk_group_add(group, device);
    if (added) group->base.capacity += elk_device_capacity(device);
    elk_device_release(device);
    return added ? ELK_OK : elk_fail(ELK_INVALID_ARGUMENT, "%s is in the pool twice", info->uri);
}

/* Adds the available devices that are not members yet, until the group has `size`. */
static elk_status add_up_to(size_t size, elk_group *group, elk_opener *opener, const entry *named)
{
    elk_error refusal = {.status = ELK_OK};
    for (size_t i = 0; i < named->count && group->count < size; i++) {
        const elk_status status = add_device(group, opener, &named->devices[i]);
        if (status == ELK_CANCELLED) return status;
        if (status != ELK_OK) elk_member_note_refusal(&refusal, status);
    }
    return elk_error_restore(&refusal);
}

static elk_status add_all(elk_group *group, elk_opener *opener, const entry *named)
{
    const size_t before = group->count;
    const elk_status refusal = add_up_to(ELK_MAX_MEMBERS, group, opener, named);
    if (group->count == before || refusal == ELK_FIRMWARE_MISSING || refusal == ELK_CANCELLED) {
        ELK_TRY(refusal);
        return elk_fail(ELK_DEVICE_NOT_FOUND,
                        "no Edge TPU is attached for the pool: 'elkhorn doctor' says why one is "
                        "not seen, and 'pool:sim:0+sim:1' stands in for two");
    }
    if (refusal != ELK_OK)
        elk_log(ELK_LOG_WARNING, "the pool leaves out an Edge TPU: %s", elk_last_error());
    return ELK_OK;
}

static elk_status add_first(elk_group *group, elk_opener *opener, const entry *named)
{
    const size_t size = group->count + 1;
    if (size > ELK_MAX_MEMBERS)
        return elk_fail(ELK_INVALID_ARGUMENT, "a pool has at most %d members", ELK_MAX_MEMBERS);
    const elk_status refusal = add_up_to(size, group, opener, named);
    if (group->count == size) return ELK_OK;
    ELK_TRY(refusal);
    return elk_fail(ELK_DEVICE_NOT_FOUND, "'%s' went away while the pool was being opened",
                    named->name);
}

static elk_status add_listed(elk_group *group, const member_list *wanted,
                             const elk_open_options *options)
{
    elk_opener *opener = elk_opener_create(options);
    if (!opener) return elk_out_of_memory();
    start_opening(wanted, opener);
    elk_status status = ELK_OK;
    for (size_t i = 0; status == ELK_OK && i < wanted->count; i++) {
        const entry *named = &wanted->entries[i];
        status = named->takes_all ? add_all(group, opener, named) : add_first(group, opener, named);
    }
    elk_opener_destroy(opener);
    return status;
}

elk_status elk_pool_add_members(elk_group *group, const char *list, const elk_open_options *options)
{
    member_list *wanted = calloc(1, sizeof *wanted);
    if (!wanted) return elk_out_of_memory();
    elk_status status = elk_pool_for_each_name(list, look_up, wanted);
    if (status == ELK_OK) status = add_listed(group, wanted, options);
    for (size_t i = 0; i < wanted->count; i++) free(wanted->entries[i].devices);
    free(wanted);
    return status;
}
