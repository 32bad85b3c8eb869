/* What each fuzz target defines, under the names that libFuzzer and replay.c call. */
#ifndef ELK_TESTS_FUZZ_TARGET_H
#define ELK_TESTS_FUZZ_TARGET_H

#include "check.h"

/* Returns 0, or aborts on a fault. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Optional. Changes `data`, which has room for `capacity` bytes, and returns its new size. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

/* The engine's own mutation, which knows no format. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

/* FNV-1a. It seeds what a target chooses at random, so that an input always does the same. */
static inline uint64_t hash_of(const uint8_t *data, size_t size)
{
    uint64_t hash = UINT64_C(0xCBF29CE484222325);
    for (size_t i = 0; i < size; i++) hash = (hash ^ data[i]) * UINT64_C(0x100000001B3);
    return hash;
}

/* In a block of exactly its size, so that sanitizers see its end. Release with free(). */
static inline uint8_t *exact_copy(const uint8_t *data, size_t size)
{
    uint8_t *copy = malloc(size ? size : 1);
    CHECK(copy);
    return memcpy(copy, data, size);
}

#endif
