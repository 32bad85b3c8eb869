/* The names of the models that a pool's servers have. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_NAMES_H
#define ELK_BACKENDS_COMPOSITE_POOL_NAMES_H

#include "runtime/backend.h"

/* An entry for elk_backend_ops: each name that any member serves, once and in sorted order. */
elk_status elk_pool_list_served_names(elk_backend *backend, elk_name_visitor visit,
                                      void *user_data);

#endif
