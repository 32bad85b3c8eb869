/* The one symbol that the remote device exports. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "client/backend.h"
#include "client/host.h"
#include "client/target.h"

const elk_remote_host *elk_host;

void elk_set_error(const char *format, ...)
{
    const int saved_errno = errno;
    char message[ELK_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    errno = saved_errno;
    elk_host->set_error("%s", message);
}

static void attach(const elk_remote_host *host)
{
    elk_host = host;
}

ELK_API const elk_remote_module elk_remote_entry = {
    .version = ELK_VERSION,
    .attach = attach,
    .find = elk_target_find,
    .open = elk_remote_open,
};
