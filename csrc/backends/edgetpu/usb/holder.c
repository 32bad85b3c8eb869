/* Searching /proc for the process that has a device node open. */
#include "backends/edgetpu/usb/holder.h"

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool has_open(long process, const char *node)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%ld/fd", process);
    DIR *descriptors = opendir(path);
    if (!descriptors) return false;
    bool found = false;
    for (const struct dirent *entry = readdir(descriptors); entry && !found;
         entry = readdir(descriptors)) {
        char target[PATH_MAX];
        snprintf(path, sizeof path, "/proc/%ld/fd/%s", process, entry->d_name);
        const ssize_t length = readlink(path, target, sizeof target);
        found = length == (ssize_t)strlen(node) && !memcmp(target, node, (size_t)length);
    }
    closedir(descriptors);
    return found;
}

long elk_find_holder(const char *node)
{
    DIR *processes = opendir("/proc");
    if (!processes) return 0;
    long holder = 0;
    for (const struct dirent *entry = readdir(processes); entry && !holder;
         entry = readdir(processes)) {
        const long process = strtol(entry->d_name, NULL, 10);
        if (process > 0 && process != getpid() && has_open(process, node)) holder = process;
    }
    closedir(processes);
    return holder;
}
