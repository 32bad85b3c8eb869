/* File descriptors that a forked child must not keep.
 *
 * A claim on a device lasts until every copy of its descriptor is closed. A child that kept one
 * would keep the device busy after its parent had closed it, or died. */
#ifndef ELK_BASE_OS_PRIVATE_FILE_H
#define ELK_BASE_OS_PRIVATE_FILE_H

#include "base/list.h"

/* Starts as {0}, which holds none. */
typedef struct elk_private_file {
    bool is_open;
    int descriptor;
    elk_link link;
} elk_private_file;

/* From now on, a forked child closes `descriptor`. One that is negative is ignored. */
void elk_private_file_keep(elk_private_file *file, int descriptor);

/* Takes an exclusive flock(), if the file is open and can be locked. False if another has one. */
bool elk_private_file_try_lock(const elk_private_file *file);

/* Undoes both, for a descriptor that something else is about to close. Idempotent. */
void elk_private_file_forget(elk_private_file *file);

/* The same, and closes it. */
void elk_private_file_close(elk_private_file *file);

#endif
