/* Host names and IP addresses, on getaddrinfo(). */
#include "base/os/network.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

_Static_assert(sizeof (struct sockaddr_un){0}.sun_path == ELK_SOCKET_PATH_BYTES, "socket paths");

static bool is_local(const struct addrinfo *address)
{
    struct in_addr v4;
    if (address->ai_family == AF_INET) {
        v4 = ((const struct sockaddr_in *)address->ai_addr)->sin_addr;
    } else {
        const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address->ai_addr)->sin6_addr;
        if (!IN6_IS_ADDR_V4MAPPED(v6))
            return IN6_IS_ADDR_LOOPBACK(v6) || IN6_IS_ADDR_UNSPECIFIED(v6);
        memcpy(&v4, v6->s6_addr + sizeof *v6 - sizeof v4, sizeof v4);
    }
    return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || v4.s_addr == INADDR_ANY;
}

elk_status elk_resolve_host(const char *host, elk_ip_addresses *out_addresses)
{
    struct addrinfo *found;
    const int error =
        getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error)
        return elk_fail(ELK_DEVICE_NOT_FOUND, "cannot look up '%s': %s", host, gai_strerror(error));

    size_t room = 1, count = 0;
    for (const struct addrinfo *each = found->ai_next; each; each = each->ai_next) room++;
    elk_ip_address *items = calloc(room, sizeof *items);
    for (const struct addrinfo *each = found; items && each; each = each->ai_next) {
        elk_ip_address *item = &items[count];
        *item = (elk_ip_address){.is_v4 = each->ai_family == AF_INET, .is_local = is_local(each)};
        count += getnameinfo(each->ai_addr, each->ai_addrlen, item->text, sizeof item->text, NULL,
                             0, NI_NUMERICHOST) == 0;
    }
    freeaddrinfo(found);
    *out_addresses = (elk_ip_addresses){items, count};
    return items ? ELK_OK : elk_out_of_memory();
}

bool elk_is_ipv6_address(const char *text)
{
    struct in6_addr number;
    return inet_pton(AF_INET6, text, &number) == 1;
}
