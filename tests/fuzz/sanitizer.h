/* What the targets use of AddressSanitizer, whose own header clang-tidy does not have. */
#ifndef ELK_TESTS_FUZZ_SANITIZER_H
#define ELK_TESTS_FUZZ_SANITIZER_H

#include <stddef.h>

#define NAMED(symbol) __asm__(#symbol) __attribute__((visibility("default")))

/* NULL in a build without it. */
void poison(const void *memory, size_t size) NAMED(__asan_poison_memory_region)
    __attribute__((weak));
void unpoison(const void *memory, size_t size) NAMED(__asan_unpoison_memory_region)
    __attribute__((weak));

/* It calls these, if a program defines them. */
void on_allocation(const void *memory, size_t size) NAMED(__sanitizer_malloc_hook);
const char *sanitizer_options(void) NAMED(__asan_default_options);

#endif
