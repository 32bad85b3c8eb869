/* The list of descriptors that a forked child closes. */
#include "base/os/private_file.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/os/process.h"
#include "base/os/thread.h"

static elk_mutex lock = ELK_MUTEX_INITIALIZER; /* held across a fork */
static elk_link files ELK_GUARDED_BY(lock) = ELK_EMPTY_LIST(files);

static void lock_files(void) ELK_ACQUIRES(lock)
{
    elk_mutex_lock(&lock);
}

static void unlock_files(void) ELK_RELEASES(lock)
{
    elk_mutex_unlock(&lock);
}

static void close_in_child(void) ELK_RELEASES(lock)
{
    ELK_FOR_EACH (link, &files) {
        elk_private_file *file = ELK_CONTAINER(link, elk_private_file, link);
        close(file->descriptor);
        file->is_open = false;
    }
    elk_list_init(&files);
    unlock_files();
}

/* Early, so that a fork takes this lock last: its holders may hold others that a fork takes. */
__attribute__((constructor(101))) static void watch_forks(void)
{
    elk_on_fork(lock_files, unlock_files, close_in_child);
}

void elk_private_file_keep(elk_private_file *file, int descriptor)
{
    if (descriptor < 0) return;
    lock_files();
    *file = (elk_private_file){.is_open = true, .descriptor = descriptor};
    elk_list_insert_before(&files, &file->link);
    unlock_files();
}

bool elk_private_file_try_lock(const elk_private_file *file)
{
    return !file->is_open || flock(file->descriptor, LOCK_EX | LOCK_NB) == 0 ||
           errno != EWOULDBLOCK;
}

void elk_private_file_forget(elk_private_file *file)
{
    if (!file->is_open) return;
    /* Closing alone would leave the lock to a child that is about to execute another program. */
    flock(file->descriptor, LOCK_UN);
    lock_files();
    elk_list_remove(&file->link);
    file->is_open = false;
    unlock_files();
}

void elk_private_file_close(elk_private_file *file)
{
    if (!file->is_open) return;
    /* Not under the lock: closing a device can take long, and would hold up every fork. */
    elk_private_file_forget(file);
    close(file->descriptor);
}
