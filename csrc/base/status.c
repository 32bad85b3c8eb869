/* The thread-local error message. */
#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[ELK_MESSAGE_BYTES];

const char *elk_error_message(void)
{
    return last_error;
}

void elk_set_error(const char *format, ...)
{
    const int saved_errno = errno;
    char message[ELK_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
    errno = saved_errno;
}

void elk_error_save(elk_error *error, elk_status status)
{
    const char *message = status == ELK_OK ? "" : last_error;
    error->status = status;
    error->error_number = status == ELK_FILE_ERROR ? errno : 0;
    memcpy(error->message, message, strlen(message) + 1);
}

elk_status elk_error_restore(const elk_error *error)
{
    if (error->status == ELK_FILE_ERROR) errno = error->error_number;
    return error->status == ELK_OK ? ELK_OK : elk_fail(error->status, "%s", error->message);
}
