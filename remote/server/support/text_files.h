/* Reads the keys, certificates and tokens that the operator names. */
#ifndef ELK_SERVER_SUPPORT_TEXT_FILES_H
#define ELK_SERVER_SUPPORT_TEXT_FILES_H

#include "server/support/problem.h"
#include "wire/arena.h"

/* A whole file of at most 1 MiB, trimmed, in `arena`. */
bool read_text_file(const char *path, elk_arena *arena, const char **out_text,
                    struct problem *problem);

/* Cuts a byte-order mark and surrounding space from `text`, in place. */
char *trim(char *text);

#endif
