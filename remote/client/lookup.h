/* Looks up a host name without being deaf to Ctrl-C. */
#ifndef ELK_CLIENT_LOOKUP_H
#define ELK_CLIENT_LOOKUP_H

#include <netdb.h>

#include "base/status.h"

/* The caller frees the addresses with freeaddrinfo(). ELK_DEVICE_NOT_FOUND if there are none. */
elk_status elk_look_up(const char *host, struct addrinfo **out_addresses);

#endif
