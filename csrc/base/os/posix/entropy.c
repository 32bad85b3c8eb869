/* Random bytes from the operating system, on POSIX. */
#include "base/os/entropy.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

elk_status elk_entropy(void *out_bytes, size_t count)
{
    if (getentropy(out_bytes, count) == 0) return ELK_OK;
    return elk_fail(ELK_UNSUPPORTED, "the system gives no random bytes: %s", strerror(errno));
}
