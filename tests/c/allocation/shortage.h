/* Makes the library's allocations fail, on any thread. Starting a thread counts as one. */
#ifndef ELK_TESTS_ALLOCATION_SHORTAGE_H
#define ELK_TESTS_ALLOCATION_SHORTAGE_H

#include <stdbool.h>

/* The next `successes` succeed and the one after fails. If it `lasts`, so do all that follow. */
void shortage_plan(long successes, bool lasts);

/* Whether one has failed since the plan was made. */
bool shortage_has_struck(void);

void shortage_end(void);

#endif
