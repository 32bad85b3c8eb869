/* Assertions and seeded random numbers for the C tests. A failed check ends the program. */
#ifndef ELK_TESTS_CHECK_H
#define ELK_TESTS_CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "elkhorn/types.h"

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
#define CHECK_EQUAL(got, wanted)                                                                   \
    check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(wanted))
#define CHECK_OK(call) CHECK_EQUAL(call, ELK_OK)

/* `call` fails with `status` and a message that contains `text`. */
#define CHECK_FAILS(call, status, text)                                                            \
    (CHECK_EQUAL(call, status), CHECK(strstr(elk_last_error(), text)))

#define RUN(test) (printf("%s\n", #test), fflush(stdout), test())

static inline _Noreturn void check_failed(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, what, elk_last_error());
    abort();
}

static inline void check_equal(const char *file, int line, const char *what, long long got,
                               long long wanted)
{
    if (got == wanted) return;
    fprintf(stderr, "got %lld, wanted %lld\n", got, wanted);
    check_failed(file, line, what);
}

/* splitmix64 */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t z = *state += UINT64_C(0x9E3779B97F4A7C15);
    z = (z ^ z >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    z = (z ^ z >> 27) * UINT64_C(0x94D049BB133111EB);
    return z ^ z >> 31;
}

/* From `low` to `high`, both included. */
static inline int random_between(uint64_t *state, int low, int high)
{
    return (int)(low + (int64_t)(random_next(state) % (uint64_t)((int64_t)high - low + 1)));
}

#endif
