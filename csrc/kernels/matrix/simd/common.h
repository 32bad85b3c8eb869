/* What the primitives of every vector level use. */
#ifndef ELK_KERNELS_MATRIX_SIMD_COMMON_H
#define ELK_KERNELS_MATRIX_SIMD_COMMON_H

#include <string.h>

#include "base/memory.h"
#include "kernels/matrix/matrix.h"

/* Speed rests on whole kernels being inlined and unrolled around constant sizes. Under a sanitizer
 * or an emulator that would take minutes to compile, and gain nothing. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) ||                               \
    defined(ELK_EMULATED_INTRINSICS)
#define INLINE static inline
#define UNROLL
#elif defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#endif

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `index` is being declared. */
#define UNROLLED(index, count) UNROLL for (int index = 0; index < (count); index++)

/* Copies fewer than `limit` bytes, at most 32, without a call: one anywhere in a kernel's loop has
 * the compiler spill its vectors. */
INLINE void copy_few_bytes(uint8_t *output, const uint8_t *input, size_t count, size_t limit)
{
    UNROLLED (i, 5) {
        const size_t size = (size_t)16 >> i;
        if (size >= limit || !(count & size)) continue;
        memcpy(output, input, size);
        output += size;
        input += size;
    }
}

#endif
