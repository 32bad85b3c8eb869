/* The files that the operator names. */
#ifndef ELK_SERVER_FILES_H
#define ELK_SERVER_FILES_H

#include "server/problem.h"
#include "wire/arena.h"

/* A whole regular file of at most `limit` bytes, with a NUL after it, in `arena`. */
bool read_file(const char *path, size_t limit, elk_arena *arena, ProtobufCBinaryData *out_content,
               struct problem *problem);

/* The same for a key, a certificate or a token, trimmed. */
bool read_text_file(const char *path, elk_arena *arena, const char **out_text,
                    struct problem *problem);

/* Cuts a byte-order mark and surrounding space from `text`, in place. */
char *trim(char *text);

#endif
