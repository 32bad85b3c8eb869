/* Reads small text files, and refuses binary ones. */
#include "server/support/text_files.h"

#include <ctype.h>
#include <string.h>

#include "base/os/file.h"

enum { MAX_TEXT_FILE_BYTES = 1 << 20 };

char *trim(char *text)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (!strncmp(text, byte_order_mark, strlen(byte_order_mark))) text += strlen(byte_order_mark);
    while (isspace((unsigned char)*text)) text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

bool read_text_file(const char *path, elk_arena *arena, const char **out_text,
                    struct problem *problem)
{
    uint8_t *content;
    size_t size;
    if (!os_succeeded(elk_read_file(path, MAX_TEXT_FILE_BYTES, &content, &size), problem))
        return false;
    const bool is_binary = memchr(content, '\0', size);
    *out_text = elk_arena_format(arena, "%s", trim((char *)content));
    elk_free_aligned(content);
    if (is_binary)
        return fail_invalid(problem, "'%s' is binary or UTF-16; save it as plain text", path);
    return *out_text || fail_out_of_memory(problem);
}
