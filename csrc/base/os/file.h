/* Reading files and folders. */
#ifndef ELK_BASE_OS_FILE_H
#define ELK_BASE_OS_FILE_H

#include "base/os/pages.h"
#include "base/status.h"

/* Room for any path, with its NUL. */
enum { ELK_PATH_BYTES = 4096 };

/* Reads the regular file `path` into memory that the caller releases with elk_free_aligned(). A
 * NUL follows the content. ELK_FILE_ERROR, with errno set, if it cannot be read or exceeds `limit`.
 * It is a copy, not a mapping, because truncating a mapped file would crash its reader. */
elk_status elk_read_file(const char *path, size_t limit, uint8_t **out_data, size_t *out_size);

typedef struct elk_line {
    char text[32];
} elk_line;

/* The start of a file's first line, such as a value in sysfs; "" if it cannot be read. */
elk_line elk_read_line(const char *path);

bool elk_file_exists(const char *path);
bool elk_file_is_readable(const char *path);

/* The part of `path` after its last separator. */
const char *elk_file_name(const char *path);

/* Returns whether to go on. `name` lives until it returns. */
typedef bool (*elk_folder_visitor)(void *user_data, const char *name);

/* Visits each entry but "." and "..", in no particular order. False if the folder cannot be read.
 */
bool elk_list_folder(const char *path, elk_folder_visitor visit, void *user_data);

/* The path of `name` in this user's cache folder: $XDG_CACHE_HOME, or else ~/.cache. */
void elk_cache_path(const char *name, char out_path[ELK_PATH_BYTES]);

#endif
