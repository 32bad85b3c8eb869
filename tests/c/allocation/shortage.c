/* What the linker's --wrap puts between the library and the allocators. */
#include "shortage.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>

static atomic_bool is_planned, is_lasting, has_struck;
static atomic_long successes_left;

void shortage_plan(long successes, bool lasts)
{
    successes_left = successes;
    is_lasting = lasts;
    has_struck = false;
    is_planned = true;
}

bool shortage_has_struck(void)
{
    return has_struck;
}

void shortage_end(void)
{
    is_planned = false;
}

static bool must_fail(void)
{
    if (!is_planned) return false;
    const long left = successes_left--;
    if (left > 0 || (left < 0 && !is_lasting)) return false;
    has_struck = true;
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists */
#define WRAP(type, name, failure, parameters, arguments)                                           \
    type real_##name parameters __asm__("__real_" #name);                                          \
    type wrapped_##name parameters __asm__("__wrap_" #name);                                       \
    type wrapped_##name parameters                                                                 \
    {                                                                                              \
        return must_fail() ? failure : real_##name arguments;                                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
WRAP(char *, strdup, NULL, (const char *text), (text))
WRAP(int, posix_memalign, ENOMEM, (void **out, size_t alignment, size_t size),
     (out, alignment, size))
WRAP(void *, mmap64, MAP_FAILED,
     (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset))
WRAP(int, pthread_create, EAGAIN,
     (pthread_t * out, const pthread_attr_t *attributes, void *(*body)(void *), void *argument),
     (out, attributes, body, argument))
