/* The remote device as a backend. */
#ifndef ELK_CLIENT_BACKEND_H
#define ELK_CLIENT_BACKEND_H

#include "runtime/backend.h"

/* An elk_driver's `open`. Fails unless a server answers. */
elk_status elk_remote_open(const elk_device_info *info, const elk_open_options *options,
                           elk_engine *engine, elk_backend **out_backend);

#endif
