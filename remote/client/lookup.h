/* Looks up a host name, in a way that Ctrl-C can end. */
#ifndef ELK_CLIENT_LOOKUP_H
#define ELK_CLIENT_LOOKUP_H

#include <netdb.h>

#include "base/status.h"

/* The caller frees the addresses with freeaddrinfo(). ELK_DEVICE_NOT_FOUND if there are none. */
elk_status elk_look_up(const char *host, struct addrinfo **out_addresses);

#endif
