/* The remote device's way to the library that loaded it. */
#ifndef ELK_CLIENT_HOST_H
#define ELK_CLIENT_HOST_H

#include "backends/remote/module.h"

/* Set before anything else here runs. elk_fail() works as it does in the library. */
extern const elk_remote_host *elk_host;

#endif
