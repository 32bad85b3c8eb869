/* Reading files and folders, on POSIX. */
#include "base/os/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static elk_status cannot_read(const char *path, int error, const char *reason)
{
    errno = error;
    return elk_fail(ELK_FILE_ERROR, "cannot read '%s': %s", path,
                    reason ? reason : strerror(error));
}

static elk_status read_open_file(int file, const char *path, size_t limit, uint8_t **out_data,
                                 size_t *out_size)
{
    struct stat facts;
    if (fstat(file, &facts) != 0) return cannot_read(path, errno, NULL);
    if (S_ISDIR(facts.st_mode)) return cannot_read(path, EISDIR, NULL);
    if (!S_ISREG(facts.st_mode)) return cannot_read(path, EINVAL, "it is not a regular file");
    if ((uint64_t)facts.st_size > limit) {
        errno = EFBIG;
        return elk_fail(ELK_FILE_ERROR, "cannot read '%s': it has %lld bytes, and the limit is %zu",
                        path, (long long)facts.st_size, limit);
    }

    const size_t room = (size_t)facts.st_size;
    uint8_t *data = elk_allocate_aligned(room + 1);
    if (!data) return elk_out_of_memory();
    size_t size = 0;
    while (size < room) {
        const ssize_t got = read(file, data + size, room - size);
        if (got == 0) break;
        if (got > 0) {
            size += (size_t)got;
        } else if (errno != EINTR) {
            const int error = errno;
            elk_free_aligned(data);
            return cannot_read(path, error, NULL);
        }
    }
    *out_data = data;
    *out_size = size;
    return ELK_OK;
}

elk_status elk_read_file(const char *path, size_t limit, uint8_t **out_data, size_t *out_size)
{
    /* Without O_NONBLOCK, opening a pipe waits for a writer. */
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return cannot_read(path, errno, NULL);
    const elk_status status = read_open_file(file, path, limit, out_data, out_size);
    const int error = errno;
    close(file);
    errno = error;
    return status;
}

elk_line elk_read_line(const char *path)
{
    elk_line line = {""};
    FILE *file = fopen(path, "re");
    if (!file) return line;
    if (!fgets(line.text, sizeof line.text, file)) line.text[0] = '\0';
    fclose(file);
    line.text[strcspn(line.text, "\n")] = '\0';
    return line;
}

bool elk_file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool elk_file_is_readable(const char *path)
{
    return access(path, R_OK) == 0;
}

const char *elk_file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool elk_list_folder(const char *path, elk_folder_visitor visit, void *user_data)
{
    DIR *folder = opendir(path);
    if (!folder) return false;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
        if (!visit(user_data, entry->d_name)) break;
    }
    closedir(folder);
    return true;
}

void elk_cache_path(const char *name, char out_path[ELK_PATH_BYTES])
{
    const char *cache = getenv("XDG_CACHE_HOME");
    if (cache && cache[0] == '/') {
        snprintf(out_path, ELK_PATH_BYTES, "%s/%s", cache, name);
        return;
    }
    /* Services often run without $HOME. */
    const char *home = getenv("HOME");
    char strings[4096];
    struct passwd entry, *user = NULL;
    if (!home) getpwuid_r(getuid(), &entry, strings, sizeof strings, &user);
    snprintf(out_path, ELK_PATH_BYTES, "%s/.cache/%s",
             home   ? home
             : user ? user->pw_dir
                    : "",
             name);
}
