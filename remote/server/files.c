/* Reads models, keys and tokens whole, within a limit and without ever waiting on a pipe. */
#include "server/files.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_TEXT_FILE_BYTES = 1 << 20 };

static bool read_open_file(int file, size_t limit, elk_arena *arena,
                           ProtobufCBinaryData *out_content)
{
    struct stat facts;
    if (fstat(file, &facts) != 0) return false;
    if (!S_ISREG(facts.st_mode) || (uint64_t)facts.st_size > limit) {
        errno = S_ISDIR(facts.st_mode) ? EISDIR : S_ISREG(facts.st_mode) ? EFBIG : ESPIPE;
        return false;
    }
    const size_t room = (size_t)facts.st_size;
    uint8_t *data = elk_arena_allocate(arena, room + 1, 1);
    if (!data) return false;
    size_t size = 0;
    for (ssize_t got; size < room && (got = read(file, data + size, room - size)) != 0;) {
        if (got < 0) return false;
        size += (size_t)got;
    }
    data[size] = '\0';
    *out_content = (ProtobufCBinaryData){.len = size, .data = data};
    return true;
}

bool read_file(const char *path, size_t limit, elk_arena *arena, ProtobufCBinaryData *out_content,
               struct problem *problem)
{
    /* Without O_NONBLOCK, opening a pipe waits for a writer. */
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const bool done = file >= 0 && read_open_file(file, limit, arena, out_content);
    const char *reason = errno == ESPIPE ? "it is not a regular file" : strerror(errno);
    if (file >= 0) close(file);
    return done || fail(problem, ELK_FILE_ERROR, "cannot read '%s': %s", path, reason);
}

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
    ProtobufCBinaryData content;
    if (!read_file(path, MAX_TEXT_FILE_BYTES, arena, &content, problem)) return false;
    if (memchr(content.data, '\0', content.len))
        return fail_invalid(problem, "'%s' is binary or UTF-16; save it as plain text", path);
    *out_text = trim((char *)content.data);
    return true;
}
