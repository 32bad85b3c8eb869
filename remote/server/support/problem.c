/* Formats messages, replacing unprintable bytes so that a client's text cannot forge a log line. */
#include "server/support/problem.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The length of the character at `text`, or 0 if it is malformed or not printable. */
static size_t printable_length(const char *text)
{
    static const uint32_t smallest[] = {0, 0, 0xa0, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0x80) return bytes[0] >= ' ' && bytes[0] != 0x7f;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8) return 0;

    const size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t character = bytes[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return 0;
        character = character << 6 | (bytes[i] & 0x3f);
    }
    const bool surrogate = character >= 0xd800 && character <= 0xdfff;
    const bool separator = character == 0x2028 || character == 0x2029;
    const bool in_range = character >= smallest[length] && character <= 0x10ffff;
    return in_range && !surrogate && !separator ? length : 0;
}

bool is_printable(const char *text)
{
    while (*text) {
        const size_t length = printable_length(text);
        if (!length) return false;
        text += length;
    }
    return true;
}

static void format_printable(char text[ELK_MESSAGE_BYTES], const char *format, va_list arguments)
{
    vsnprintf(text, ELK_MESSAGE_BYTES, format, arguments);
    while (*text) {
        const size_t length = printable_length(text);
        if (!length) *text++ = '?';
        text += length;
    }
}

void problem_set(struct problem *problem, elk_status status, grpc_status_code code,
                 const char *format, ...)
{
    problem->status = status;
    problem->code = code != GRPC_STATUS_OK ? code : (grpc_status_code)elk_status_grpc_code(status);
    va_list arguments;
    va_start(arguments, format);
    format_printable(problem->message, format, arguments);
    va_end(arguments);
}

bool succeeded(elk_status status, struct problem *problem)
{
    return status == ELK_OK || fail(problem, status, "%s", elk_last_error());
}

bool os_succeeded(elk_status status, struct problem *problem)
{
    return status == ELK_OK || fail(problem, status, "%s", elk_error_message());
}

void name_list_add(struct name_list *list, const char *name)
{
    const size_t used = strlen(list->text);
    snprintf(list->text + used, sizeof list->text - used, "%s'%s'", used ? ", " : "", name);
}

void log_line(const char *format, ...)
{
    char line[ELK_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    format_printable(line, format, arguments);
    va_end(arguments);
    fprintf(stderr, LOG_PREFIX "%s\n", line);
}
