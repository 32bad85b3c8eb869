/* The process: its start, its identity and its forks. */
#ifndef ELK_BASE_OS_PROCESS_H
#define ELK_BASE_OS_PROCESS_H

#include "base/os/posix/platform.h"

/* Defines a function that runs when the program or library is loaded: ELK_AT_LOAD(name) { ... } */
#define ELK_AT_LOAD(name) ELK_NATIVE_AT_LOAD(name)

long elk_process_id(void);

/* Has the three called around every fork, on the forking thread. Any may be NULL. Those that were
 * registered last run first before the fork, and last after it. */
void elk_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

#endif
