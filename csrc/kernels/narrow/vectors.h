/* The vector types of the kernels for packed weights. The including file defines VECTOR_BYTES. */
#ifndef ELK_KERNELS_NARROW_VECTORS_H
#define ELK_KERNELS_NARROW_VECTORS_H

#include "kernels/matrix/simd/common.h"
#include "kernels/narrow/narrow.h"

enum { LANES = VECTOR_BYTES / 4 };

/* Sums are unsigned, so that they may wrap around on the way to a result that fits. */
typedef uint32_t uints __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t ints __attribute__((vector_size(VECTOR_BYTES)));
typedef float floats __attribute__((vector_size(VECTOR_BYTES)));

INLINE uints load(const void *from)
{
    uints value;
    memcpy(&value, from, sizeof value);
    return value;
}

__attribute__((noinline, cold)) static void store_few(float *to, floats value, size_t count)
{
    memcpy(to, &value, count * sizeof *to);
}

/* Writes `count` floats, or the whole vector if that is less. */
INLINE void store_some(float *to, floats value, size_t count)
{
    if (count >= LANES)
        memcpy(to, &value, sizeof value);
    else
        store_few(to, value, count);
}

/* Otherwise GCC keeps a copy of a sum for each type that it is cast to, and spills them all. */
INLINE uints pinned(uints value)
{
#if defined(__x86_64__) && !defined(ELK_EMULATED_INTRINSICS)
    __asm__ volatile("" : "+v"(value));
#elif defined(__aarch64__)
    __asm__ volatile("" : "+w"(value));
#endif
    return value;
}

INLINE uints all_uints(uint32_t value)
{
    return value - (uints){0};
}

INLINE floats all_floats(float value)
{
    return value - (floats){0};
}

#endif
