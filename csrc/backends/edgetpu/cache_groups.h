/* Sorts the packages on one chip into groups whose parameters can be cached side by side.
 *
 * The chip keeps the parameters of one group at a time. A group's packages have one cache token,
 * and either the same bytes or footprints that do not collide. */
#ifndef ELK_EDGETPU_CACHE_GROUPS_H
#define ELK_EDGETPU_CACHE_GROUPS_H

#include "base/list.h"
#include "base/os/thread.h"
#include "format/isa/footprint.h"

typedef struct elk_cache_member {
    uint64_t group;   /* 0 for a package that leaves nothing cached, not even of others */
    uint64_t content; /* equal for members that have the same bytes */
    const elk_dwn1 *package;
    elk_footprint footprint;
    elk_link link;
} elk_cache_member;

typedef struct elk_cache_groups {
    elk_mutex lock; /* also guards the members' links */
    elk_link members ELK_GUARDED_BY(lock);
    uint64_t last_number ELK_GUARDED_BY(lock);
} elk_cache_groups;

void elk_cache_groups_init(elk_cache_groups *groups);
void elk_cache_groups_destroy(elk_cache_groups *groups);

/* Gives `member` its group. `package` lives until it leaves. Any thread may call these. */
void elk_cache_groups_join(elk_cache_groups *groups, elk_cache_member *member,
                           const elk_dwn1 *package);
void elk_cache_groups_leave(elk_cache_groups *groups, elk_cache_member *member);

#endif
