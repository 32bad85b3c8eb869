/* Failures as a client or the operator sees them, and the log. */
#ifndef ELK_SERVER_SUPPORT_PROBLEM_H
#define ELK_SERVER_SUPPORT_PROBLEM_H

#include <grpc/status.h>

#include "base/status.h"
#include "elkhorn/elkhorn.h"

#define LOG_PREFIX "elkhorn serve: "

/* {0} is success. */
struct problem {
    elk_status status;
    grpc_status_code code;
    char message[ELK_MESSAGE_BYTES]; /* printable UTF-8, whatever it quotes */
};

/* `code` may be GRPC_STATUS_OK, for the one that corresponds to `status`. */
void problem_set(struct problem *problem, elk_status status, grpc_status_code code,
                 const char *format, ...) ELK_PRINTF(4);

/* Each of these is false: return fail(problem, ELK_UNSUPPORTED, "no %s here", what); */
#define fail_with_code(problem, status, code, ...)                                                 \
    (problem_set(problem, status, code, __VA_ARGS__), false)
#define fail(problem, status, ...) fail_with_code(problem, status, GRPC_STATUS_OK, __VA_ARGS__)
#define fail_invalid(problem, ...) fail(problem, ELK_INVALID_ARGUMENT, __VA_ARGS__)
#define fail_out_of_memory(problem) fail(problem, ELK_OUT_OF_MEMORY, "the server is out of memory")

/* Whether a call of the library succeeded. If not, `problem` gets its status and message. */
bool succeeded(elk_status status, struct problem *problem);

/* The same for a call of base/os/, of which the server has its own copy. */
bool os_succeeded(elk_status status, struct problem *problem);

/* For a message: "'a', 'b'", cut short if there are many. Starts as {""}. */
struct name_list {
    char text[ELK_MESSAGE_BYTES / 2];
};

void name_list_add(struct name_list *list, const char *name);

/* Whether `text` is UTF-8 with no control character or line separator. */
bool is_printable(const char *text);

/* One line on standard error, with '?' for each byte that is not printable. */
void log_line(const char *format, ...) ELK_PRINTF(1);

#endif
