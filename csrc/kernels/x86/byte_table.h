/* Tables of 256 bytes with AVX-512 VBMI, which all but the first processors with VNNI also have.
 * It is not a level of its own, so it is written in assembly, which needs no compiler option. */
#ifndef ELK_KERNELS_X86_BYTE_TABLE_H
#define ELK_KERNELS_X86_BYTE_TABLE_H

#include <stdbool.h>
#include <stdint.h>

#include "kernels/x86/intrinsics.h"

#ifdef ELK_EMULATED_INTRINSICS

static inline bool elk_has_byte_tables(void)
{
    return true;
}

#define elk_permute_bytes _mm512_permutex2var_epi8

#else

static inline bool elk_has_byte_tables(void)
{
    return __builtin_cpu_supports("avx512vbmi");
}

static inline __m512i elk_permute_bytes(__m512i low, __m512i indices, __m512i high)
{
    __asm__ volatile("vpermt2b %2, %1, %0" : "+v"(low) : "v"(indices), "v"(high));
    return low;
}

#endif

static inline __m512i elk_look_up_bytes(__m512i indices, const uint8_t *table)
{
    const __m512i low =
        elk_permute_bytes(_mm512_loadu_si512(table), indices, _mm512_loadu_si512(table + 64));
    const __m512i high = elk_permute_bytes(_mm512_loadu_si512(table + 128), indices,
                                           _mm512_loadu_si512(table + 192));
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(indices), low, high);
}

#endif
