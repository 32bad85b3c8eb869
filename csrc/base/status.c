/* The thread-local error message, and what status codes mean to gRPC. */
#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[ELK_MESSAGE_BYTES];

const char *elk_last_error(void)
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

int elk_status_grpc_code(elk_status status)
{
    enum {
        OK = 0,
        CANCELLED = 1,
        UNKNOWN = 2,
        INVALID_ARGUMENT = 3,
        DEADLINE_EXCEEDED = 4,
        NOT_FOUND = 5,
        PERMISSION_DENIED = 7,
        RESOURCE_EXHAUSTED = 8,
        FAILED_PRECONDITION = 9,
        ABORTED = 10,
        UNIMPLEMENTED = 12,
        INTERNAL = 13,
        UNAVAILABLE = 14,
    };
    switch (status) {
    case ELK_OK: return OK;
    case ELK_CANCELLED: return CANCELLED;
    case ELK_INVALID_ARGUMENT:
    case ELK_INVALID_MODEL: return INVALID_ARGUMENT;
    case ELK_UNSUPPORTED: return UNIMPLEMENTED;
    case ELK_DEVICE_NOT_FOUND:
    case ELK_FILE_ERROR: return NOT_FOUND;
    case ELK_DEVICE_BUSY:
    case ELK_DEVICE_LOST: return UNAVAILABLE;
    case ELK_DEVICE_PERMISSION: return PERMISSION_DENIED;
    case ELK_DEVICE_FAULT: return ABORTED;
    case ELK_FIRMWARE_MISSING:
    case ELK_CLOSED: return FAILED_PRECONDITION;
    case ELK_QUEUE_FULL:
    case ELK_OUT_OF_MEMORY: return RESOURCE_EXHAUSTED;
    case ELK_DEADLINE_EXCEEDED: return DEADLINE_EXCEEDED;
    case ELK_INTERNAL: return INTERNAL;
    }
    return UNKNOWN;
}
