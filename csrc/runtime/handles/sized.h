/* Public structs start with their size, so that a program can run with another version of the
 * library. */
#ifndef ELK_RUNTIME_HANDLES_SIZED_H
#define ELK_RUNTIME_HANDLES_SIZED_H

#include "base/status.h"

/* Copies the caller's struct, which may be NULL; the fields that it lacks become zero. */
elk_status elk_read_sized(void *ours, size_t our_size, const void *theirs, const char *type_name);

/* Fills in as much of the caller's struct as both sides know. */
elk_status elk_write_sized(const void *ours, size_t our_size, void *theirs, const char *type_name);

#define ELK_READ_SIZED(type, ours, theirs) elk_read_sized((ours), sizeof(type), (theirs), #type)
#define ELK_WRITE_SIZED(type, ours, theirs) elk_write_sized((ours), sizeof(type), (theirs), #type)

#endif
