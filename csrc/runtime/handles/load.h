/* Loading a model on behalf of a pool. */
#ifndef ELK_RUNTIME_HANDLES_LOAD_H
#define ELK_RUNTIME_HANDLES_LOAD_H

#include "runtime/handles/package.h"

/* Loads, on a member of a pool, a copy of what the pool was given and has checked. */
elk_status elk_package_load_member(elk_device *member, const elk_model_source *source,
                                   elk_package **out_package);

#endif
