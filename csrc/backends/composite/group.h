/* What pools and pipelines share: a backend whose work is done by other open devices. */
#ifndef ELK_BACKENDS_COMPOSITE_GROUP_H
#define ELK_BACKENDS_COMPOSITE_GROUP_H

#include <stdatomic.h>

#include "runtime/composite.h"

/* The most members of a pool, and segments of a pipeline. A set of them fits in 64 bits. */
enum { ELK_MAX_MEMBERS = 64 };

typedef struct elk_member {
    struct elk_group *group;
    elk_device *device;       /* retained */
    elk_subscription *events; /* NULL until the group is attached */
    atomic_bool under_test;   /* by the group, which reports the outcome itself */
} elk_member;

/* Starts as {0}, and has all its members before it is attached. */
typedef struct elk_group {
    elk_backend base;
    elk_engine *engine;                           /* NULL until it is attached */
    _Atomic(const elk_device_info *) latest_chip; /* the last to finish a pool's job */
    size_t count;
    elk_member members[ELK_MAX_MEMBERS];
} elk_group;

static inline elk_group *elk_group_of(elk_backend *backend)
{
    return ELK_CONTAINER(backend, elk_group, base);
}

static inline const char *elk_member_uri(const elk_member *member)
{
    return elk_device_get_info(member->device)->uri;
}

static inline const char *elk_package_uri(const elk_package *package)
{
    return elk_device_get_info(elk_package_device(package))->uri;
}

/* Retains `device`, and narrows the group's capabilities to what it offers too. False, with no
 * effect, if it is a handle on a member. The caller has checked that there is room. */
bool elk_group_add(elk_group *group, elk_device *device);

/* From now on the members' faults and thermal warnings are reported as those of `engine`. */
elk_status elk_group_attach(elk_group *group, elk_engine *engine);

void elk_group_release_members(elk_group *group);

size_t elk_group_count_healthy(const elk_group *group);

/* Entries for elk_backend_ops. */
elk_status elk_group_reset(elk_backend *backend);
elk_status elk_group_selftest(elk_backend *backend);
void elk_group_read_stats(elk_backend *backend, elk_device_stats *stats);
elk_status elk_group_list_members(elk_backend *backend, elk_device_visitor visit, void *user_data);
elk_status elk_group_list_member_stats(elk_backend *backend, elk_member_visitor visit,
                                       void *user_data);
void elk_group_assume_rates(elk_backend *backend, double clock_hz, double bandwidth);

#endif
