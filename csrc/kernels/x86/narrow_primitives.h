/* The primitives of narrow/level.h for x86. The including file defines VECTOR_BYTES as 32 or 64,
 * and HAS_VNNI as 0 or 1. */
#ifndef ELK_KERNELS_X86_NARROW_PRIMITIVES_H
#define ELK_KERNELS_X86_NARROW_PRIMITIVES_H

#include "kernels/narrow/vectors.h"
#include "kernels/x86/intrinsics.h"

#if VECTOR_BYTES == 64
enum { TILE_ROWS = 6, TILE_VECTORS = 2, PANEL_VECTORS = 4 };
typedef __m512i native;
typedef __m512 native_floats;
#define MM(name) _mm512_##name
#else
enum { TILE_ROWS = 4, TILE_VECTORS = 2, PANEL_VECTORS = 2 };
typedef __m256i native;
typedef __m256 native_floats;
#define MM(name) _mm256_##name
#endif

typedef uints partial;

#if HAS_VNNI

enum { PARTIAL_STEPS = 0 };

INLINE partial begin_partial(uints sums)
{
    return sums;
}

/* In assembly for the reason that matrix_primitives.h gives. */
INLINE partial add_products(partial sums, uints weights, uints inputs)
{
#ifdef ELK_EMULATED_INTRINSICS
    return (uints)_mm512_dpbusd_epi32((native)sums, (native)weights, (native)inputs);
#else
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(inputs));
    return sums;
#endif
}

INLINE uints end_partial(uints sums, partial whole)
{
    (void)sums;
    return whole;
}

#else

enum { PARTIAL_STEPS = 4 };

INLINE partial begin_partial(uints sums)
{
    (void)sums;
    return all_uints(0);
}

INLINE partial add_products(partial sums, uints weights, uints inputs)
{
    const native pairs = MM(maddubs_epi16)((native)weights, (native)inputs);
#ifdef ELK_EMULATED_INTRINSICS
    return (uints)MM(add_epi16)((native)sums, pairs);
#else
    __asm__("vpaddw %1, %0, %0" : "+v"(sums) : "v"(pairs));
    return sums;
#endif
}

INLINE uints end_partial(uints sums, partial halves)
{
    return sums + (uints)MM(madd_epi16)((native)halves, MM(set1_epi16)(1));
}

#endif

INLINE uints load_short_scales(const uint8_t *from)
{
#if VECTOR_BYTES == 32
    return (uints)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)from));
#else
    return (uints)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)from));
#endif
}

INLINE floats multiply_add(floats a, floats b, floats c)
{
    return (floats)MM(fmadd_ps)((native_floats)a, (native_floats)b, (native_floats)c);
}

INLINE floats clamp(floats value, floats low, floats high)
{
    const native_floats raised = MM(max_ps)((native_floats)low, (native_floats)value);
    return (floats)MM(min_ps)((native_floats)high, raised);
}

#endif
