/* Failures: a status code travels by return value, its message in thread-local storage. */
#ifndef ELK_BASE_STATUS_H
#define ELK_BASE_STATUS_H

#include "elkhorn/types.h"

#define ELK_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define ELK_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { ELK_MESSAGE_BYTES = 1024 };

/* The arguments may include elk_last_error(), to wrap a cause. errno is preserved. */
void elk_set_error(const char *format, ...) ELK_PRINTF(1);

/* This thread's message. In the library, it is elk_last_error(). A program with its own copy of
 * base/os/, such as the server, finds the messages of that copy here. */
const char *elk_error_message(void);

/* return elk_fail(ELK_INVALID_MODEL, "tensor %d has no shape", index); */
#define elk_fail(status, ...) (elk_set_error(__VA_ARGS__), (status))
#define elk_out_of_memory() elk_fail(ELK_OUT_OF_MEMORY, "out of memory")

#define ELK_TRY(call)                                                                              \
    do {                                                                                           \
        const elk_status tried_ = (call);                                                          \
        if (tried_ != ELK_OK) return tried_;                                                       \
    } while (0)

/* A failure kept for later, or for another thread. */
typedef struct elk_error {
    elk_status status;
    char message[ELK_MESSAGE_BYTES];
    int error_number; /* the errno that goes with ELK_FILE_ERROR */
} elk_error;

/* Stores `status` with this thread's current message. */
void elk_error_save(elk_error *error, elk_status status);

/* Makes the stored message this thread's current one, and returns the stored status. */
elk_status elk_error_restore(const elk_error *error);

#endif
