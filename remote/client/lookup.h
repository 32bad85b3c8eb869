/* Looks up a host name, in a way that Ctrl-C can end. */
#ifndef ELK_CLIENT_LOOKUP_H
#define ELK_CLIENT_LOOKUP_H

#include "base/os/network.h"

/* As elk_resolve_host(). */
elk_status elk_look_up(const char *host, elk_ip_addresses *out_addresses);

#endif
