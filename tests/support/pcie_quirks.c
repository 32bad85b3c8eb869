/* Preloaded in front of the scripted PCIe module, to play hosts that it does not. The variables are
 * read at each call:
 *
 *   QUIRK_PAGE_SIZE=BYTES
 *   QUIRK_REFUSE="REQUEST ERRNO TIMES"   the next TIMES ioctls with this hexadecimal number fail
 *   QUIRK_SLOW=reset|open                the kernel takes 38 s over that, as with the link down
 *   QUIRK_MINOR=N                        /dev/apex_0 is the node of the module apex_N
 *   QUIRK_PINS=1                         mapping a page that has never been touched fails
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { RESET = 0xdc00, MAP_FLAGS = 0x4028dc0c, PAGE = 4096 };

static void stall_if_asked(const char *step)
{
    const char *slow = getenv("QUIRK_SLOW");
    if (slow && !strcmp(slow, step)) sleep(38);
}

/* The driver takes its locks as it opens the node. */
int flock(int fd, int operation)
{
    if (operation & LOCK_EX) stall_if_asked("open");
    return ((int (*)(int, int))dlsym(RTLD_NEXT, "flock"))(fd, operation);
}

int stat64(const char *file, struct stat64 *buf)
{
    const int result =
        ((int (*)(const char *, struct stat64 *))dlsym(RTLD_NEXT, "stat64"))(file, buf);
    const char *number = getenv("QUIRK_MINOR");
    if (result == 0 && number && !strcmp(file, "/dev/apex_0"))
        buf->st_rdev = makedev(major(buf->st_rdev), (unsigned)strtoul(number, NULL, 10));
    return result;
}

typedef struct range {
    uint64_t table, size;
    uint8_t *host;
} range;

static bool is_all_present(const range *mapped)
{
    unsigned char present = 1;
    for (size_t at = 0; at < mapped->size && present & 1; at += PAGE)
        if (mincore(mapped->host + at, PAGE, &present) != 0) return false;
    return present & 1;
}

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
    if (request == RESET) stall_if_asked("reset");
    if (request == MAP_FLAGS && getenv("QUIRK_PINS") && !is_all_present(argument)) {
        errno = EFAULT;
        return -1;
    }
    return ((int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
}
