/* Status codes and element types: the vocabulary of every other elkhorn header. */
#ifndef ELKHORN_TYPES_H
#define ELKHORN_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define ELK_API extern "C" __attribute__((visibility("default")))
#else
#define ELK_API __attribute__((visibility("default")))
#endif

/* After any value but ELK_OK, elk_last_error() names the cause. */
typedef enum elk_status {
    ELK_OK = 0,
    ELK_CANCELLED = 1,
    ELK_INVALID_ARGUMENT = 2,
    ELK_INVALID_MODEL = 3,
    ELK_UNSUPPORTED = 4,
    ELK_DEVICE_NOT_FOUND = 5,
    ELK_DEVICE_BUSY = 6,
    ELK_DEVICE_PERMISSION = 7,
    ELK_DEVICE_LOST = 8,  /* unplugged, or no longer answering */
    ELK_DEVICE_FAULT = 9, /* misbehaved or failed a check; a later request may succeed */
    ELK_FIRMWARE_MISSING = 10,
    ELK_CLOSED = 11,
    ELK_QUEUE_FULL = 12,
    ELK_DEADLINE_EXCEEDED = 13,
    ELK_OUT_OF_MEMORY = 14,
    ELK_FILE_ERROR = 15, /* a file could not be read; errno says why */
    ELK_INTERNAL = 16,
} elk_status;

/* The message of this thread's latest failure. Valid until the thread's next elk_ call. */
ELK_API const char *elk_last_error(void);

/* The gRPC canonical code that corresponds to `status`. */
ELK_API int elk_status_grpc_code(elk_status status);

typedef enum elk_dtype {
    ELK_FLOAT32 = 0,
    ELK_FLOAT16 = 1,
    ELK_INT32 = 2,
    ELK_UINT8 = 3,
    ELK_INT64 = 4,
    ELK_BOOL = 5,
    ELK_INT16 = 6,
    ELK_INT8 = 7,
    ELK_UINT16 = 8,
    ELK_UINT32 = 9,
    ELK_UINT64 = 10,
    ELK_FLOAT64 = 11,
    ELK_COMPLEX64 = 12, /* the real part, and then the imaginary */
    ELK_COMPLEX128 = 13,
    ELK_STRING = 14, /* an elk_string */
    ELK_BFLOAT16 = 15,
    ELK_FLOAT8_E4M3FN = 16,
    ELK_FLOAT8_E5M2 = 17,
} elk_dtype;

/* One element of an ELK_STRING tensor: any bytes, with no terminator. */
typedef struct elk_string {
    const char *data; /* may be NULL if `size` is 0 */
    size_t size;
} elk_string;

/* Bytes of one element, or 0 if `dtype` is not one of the above. */
ELK_API size_t elk_dtype_size(elk_dtype dtype);

/* NumPy's name for the type, such as "uint8". */
ELK_API const char *elk_dtype_name(elk_dtype dtype);

#define ELK_MAX_RANK 8

/* Counts a dimension of 0 as 1, so any product of a tensor's dimensions fits an int32_t. */
enum { ELK_MAX_TENSOR_BYTES = 1 << 30 };

/* A dense, row-major array in someone else's memory. */
typedef struct elk_tensor_view {
    elk_dtype dtype;
    int32_t rank;
    int32_t shape[ELK_MAX_RANK];
    void *data; /* aligned for `dtype`; may be NULL if there are no elements */
} elk_tensor_view;

/* Times are nanoseconds. As a timeout, this means no limit. */
#define ELK_FOREVER INT64_MAX

/* The monotonic clock that request timings are read from. */
ELK_API int64_t elk_now_ns(void);

/* Polled about every 50 ms while its thread waits inside elkhorn. Returning true ends that call
 * with ELK_CANCELLED. It may do what a completion callback may: submit, cancel and close, but not
 * wait. */
typedef bool (*elk_interrupt_check)(void *user_data);

/* Sets the calling thread's check; NULL removes it. */
ELK_API void elk_set_interrupt_check(elk_interrupt_check check, void *user_data);

typedef enum elk_log_level {
    ELK_LOG_ERROR = 0,
    ELK_LOG_WARNING = 1,
    ELK_LOG_INFO = 3,
    ELK_LOG_DEBUG = 5,
    ELK_LOG_TRACE = 10,
} elk_log_level;

/* Called from any thread, one call at a time. It must not block or call into elkhorn. */
typedef void (*elk_log_sink)(void *user_data, elk_log_level level, const char *message);

/* NULL restores the default sink, which writes to standard error. */
ELK_API void elk_set_log_sink(elk_log_sink sink, void *user_data);

/* Messages whose level is above `verbosity` (0 to 10, at first 1) are dropped. */
ELK_API void elk_set_verbosity(int verbosity);

#endif
