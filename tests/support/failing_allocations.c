/* Preloaded to fail one of the allocations that the watched code makes, and to count the blocks
 * that it holds. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own names. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void *malloc(size_t size);
void *calloc(size_t count, size_t size);
void *realloc(void *block, size_t size);
void *reallocarray(void *block, size_t count, size_t size);
int posix_memalign(void **out_block, size_t alignment, size_t size);
void free(void *block);

void watch_code(uintptr_t start, uintptr_t end);
long fail_allocation(long number);
size_t count_held_blocks(void);

enum { MAX_SEGMENTS = 16, MAX_HELD = 4096 };

static struct {
    uintptr_t start, size;
} code[MAX_SEGMENTS];
static atomic_size_t segment_count;
static atomic_long countdown;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *held[MAX_HELD];
static size_t held_count;

void watch_code(uintptr_t start, uintptr_t end)
{
    if (segment_count == MAX_SEGMENTS) __builtin_trap();
    code[segment_count].start = start;
    code[segment_count].size = end - start;
    segment_count++;
}

/* Counts from 1, and 0 fails none. The result is positive if the last one set was never reached. */
long fail_allocation(long number)
{
    return atomic_exchange(&countdown, number);
}

size_t count_held_blocks(void)
{
    pthread_mutex_lock(&lock);
    const size_t count = held_count;
    pthread_mutex_unlock(&lock);
    return count;
}

static bool is_watched(const void *caller)
{
    for (size_t i = 0; i < segment_count; i++)
        if ((uintptr_t)caller - code[i].start < code[i].size) return true;
    return false;
}

static bool fails(const void *caller)
{
    if (!is_watched(caller) || countdown-- != 1) return false;
    errno = ENOMEM;
    return true;
}

static void *hold(const void *caller, void *block)
{
    if (!block || !is_watched(caller)) return block;
    pthread_mutex_lock(&lock);
    if (held_count == MAX_HELD) __builtin_trap();
    held[held_count++] = block;
    pthread_mutex_unlock(&lock);
    return block;
}

static void *let_go(void *block)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < held_count; i++)
        if (held[i] == block) held[i] = held[--held_count];
    pthread_mutex_unlock(&lock);
    return block;
}

#define CALLER __builtin_return_address(0)
#define UNLESS_FAILING(allocation) (fails(CALLER) ? NULL : hold(CALLER, allocation))

void *malloc(size_t size)
{
    return UNLESS_FAILING(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return UNLESS_FAILING(__libc_calloc(count, size));
}

void *realloc(void *block, size_t size)
{
    return UNLESS_FAILING(__libc_realloc(let_go(block), size));
}

void *reallocarray(void *block, size_t count, size_t size)
{
    if (__builtin_mul_overflow(count, size, &size)) return NULL;
    return UNLESS_FAILING(__libc_realloc(let_go(block), size));
}

int posix_memalign(void **out_block, size_t alignment, size_t size)
{
    *out_block = UNLESS_FAILING(__libc_memalign(alignment, size));
    return *out_block ? 0 : ENOMEM;
}

char *strdup(const char *s)
{
    const size_t size = strlen(s) + 1;
    char *copy = UNLESS_FAILING(__libc_malloc(size));
    return copy ? memcpy(copy, s, size) : NULL;
}

void free(void *block)
{
    __libc_free(let_go(block));
}
