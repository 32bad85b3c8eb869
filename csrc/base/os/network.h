/* Host names and IP addresses. */
#ifndef ELK_BASE_OS_NETWORK_H
#define ELK_BASE_OS_NETWORK_H

#include "base/status.h"

/* Room for the path of a Unix socket, with its NUL. */
enum { ELK_SOCKET_PATH_BYTES = 108 };

typedef struct elk_ip_address {
    char text[64]; /* numeric; an IPv6 address may end in "%" and its zone */
    bool is_v4;
    bool is_local; /* a loopback address or 0, which both lead to this machine */
} elk_ip_address;

/* The caller releases `items` with free(). */
typedef struct elk_ip_addresses {
    elk_ip_address *items;
    size_t count;
} elk_ip_addresses;

/* ELK_DEVICE_NOT_FOUND if `host` has no address. Only the resolver's own timeouts end the wait. */
elk_status elk_resolve_host(const char *host, elk_ip_addresses *out_addresses);

bool elk_is_ipv6_address(const char *text);

#endif
