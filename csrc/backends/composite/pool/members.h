/* Which devices become the members of a pool. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_MEMBERS_H
#define ELK_BACKENDS_COMPOSITE_POOL_MEMBERS_H

#include "backends/composite/group.h"

#define ELK_POOL_SCHEME "pool"
#define ELK_POOL_SEPARATOR "+"

/* Calls `use` with each name in `list`, which is shorter than ELK_URI_BYTES. */
elk_status elk_pool_for_each_name(const char *list,
                                  elk_status (*use)(void *state, const char *name), void *state);

/* Opens the devices that `list` names, and adds them to `group` in that order. */
elk_status elk_pool_add_members(elk_group *group, const char *list,
                                const elk_open_options *options);

#endif
