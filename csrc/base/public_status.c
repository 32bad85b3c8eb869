/* The public functions on errors: the last message, and each status's gRPC code. They are apart
 * from status.c so that a program that links elkhorn_os still gets them from the library. */
#include "base/status.h"

const char *elk_last_error(void)
{
    return elk_error_message();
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
