/* Preloaded in front of the scripted PCIe module, to play hosts that it does not. The variables are
 * read at each call:
 *
 *   QUIRK_PAGE_SIZE=BYTES
 *   QUIRK_REFUSE="REQUEST ERRNO TIMES"   the next TIMES ioctls with this hexadecimal number fail
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

long sysconf(int name)
{
    const char *page_size = getenv("QUIRK_PAGE_SIZE");
    if (name == _SC_PAGESIZE && page_size) return strtol(page_size, NULL, 10);
    return ((long (*)(int))dlsym(RTLD_NEXT, "sysconf"))(name);
}

int ioctl(int fd, unsigned long request, ...)
{
    static long refusals;
    char *rule = getenv("QUIRK_REFUSE");
    if (rule && strtoul(rule, &rule, 16) == request) {
        const int error = (int)strtol(rule, &rule, 10);
        if (refusals++ < strtol(rule, NULL, 10)) {
            errno = error;
            return -1;
        }
    }
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return ((int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
}
