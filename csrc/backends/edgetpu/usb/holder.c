/* Searching /proc for the processes that have a file open. */
#include "backends/edgetpu/usb/holder.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* In rising order of evidence. */
typedef enum use { USE_NONE, USE_WRITES, USE_LOCKS } use;

static use use_of_descriptor(long process, const char *descriptor)
{
    char path[PATH_MAX], line[256];
    snprintf(path, sizeof path, "/proc/%ld/fdinfo/%s", process, descriptor);
    FILE *facts = fopen(path, "re");
    if (!facts) return USE_NONE;
    use found = USE_NONE;
    while (found != USE_LOCKS && fgets(line, sizeof line, facts)) {
        if (!strncmp(line, "lock:", strlen("lock:"))) found = USE_LOCKS;
        if (!strncmp(line, "flags:", strlen("flags:")) &&
            (strtol(line + strlen("flags:"), NULL, 8) & O_ACCMODE) != O_RDONLY)
            found = USE_WRITES;
    }
    fclose(facts);
    return found;
}

static use use_by_process(long process, const char *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%ld/fd", process);
    DIR *descriptors = opendir(path);
    if (!descriptors) return USE_NONE;
    use strongest = USE_NONE;
    for (const struct dirent *entry = readdir(descriptors); entry; entry = readdir(descriptors)) {
        char target[PATH_MAX];
        snprintf(path, sizeof path, "/proc/%ld/fd/%s", process, entry->d_name);
        const ssize_t length = readlink(path, target, sizeof target);
        if (length != (ssize_t)strlen(file) || memcmp(target, file, (size_t)length) != 0) continue;
        const use found = use_of_descriptor(process, entry->d_name);
        if (found > strongest) strongest = found;
    }
    closedir(descriptors);
    return strongest;
}

typedef struct holders {
    long locker;
    size_t writer_count;
    char writers[256];
} holders;

static holders find_holders(const char *file)
{
    holders found = {0};
    DIR *processes = opendir("/proc");
    if (!processes) return found;
    for (const struct dirent *entry = readdir(processes); entry && !found.locker;
         entry = readdir(processes)) {
        const long process = strtol(entry->d_name, NULL, 10);
        const use its_use = process > 0 ? use_by_process(process, file) : USE_NONE;
        if (its_use == USE_LOCKS) found.locker = process;
        if (its_use != USE_WRITES || process == getpid()) continue;
        const size_t used = strlen(found.writers);
        snprintf(found.writers + used, sizeof found.writers - used, "%spid %ld",
                 found.writer_count++ ? ", " : "", process);
    }
    closedir(processes);
    return found;
}

elk_status elk_fail_naming_holder(const char *path)
{
    const holders found = find_holders(path);
    if (found.locker == getpid())
        return elk_fail(ELK_DEVICE_BUSY, "this process has closed it, but the kernel is still "
                                         "resetting it. Try again later, or replug it");
    if (found.locker)
        return elk_fail(ELK_DEVICE_BUSY, "it is in use by the process with pid %ld", found.locker);
    if (found.writer_count)
        return elk_fail(ELK_DEVICE_BUSY, "it is in use by %s with %s",
                        found.writer_count == 1 ? "the process" : "one of the processes",
                        found.writers);
    return elk_fail(ELK_DEVICE_BUSY,
                    "it is in use by another process, perhaps another user's or in a container");
}
