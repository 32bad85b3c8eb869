/* Preloaded into the browser, to refuse a connection to any IP address but 127.0.0.1. Chromium
 * otherwise probes for an IPv6 route by connecting to a public address, whatever its flags say.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* <sys/socket.h> declares the address as a transparent union, which ISO C cannot define. */
int connect_to_loopback(int fd, const struct sockaddr *address, socklen_t size) __asm__("connect");

int connect_to_loopback(int fd, const struct sockaddr *address, socklen_t size)
{
    const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)address;
    if (address->sa_family == AF_INET6 ||
        (address->sa_family == AF_INET && ipv4->sin_addr.s_addr != htonl(INADDR_LOOPBACK))) {
        errno = ENETUNREACH;
        return -1;
    }
    return (int)syscall(SYS_connect, fd, address, size);
}
