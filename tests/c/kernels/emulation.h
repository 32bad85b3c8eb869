/* x86 intrinsics for a processor that lacks them: SIMDe's, and the few that it does not have. */
#ifndef ELK_TESTS_KERNELS_EMULATION_H
#define ELK_TESTS_KERNELS_EMULATION_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/fma.h>
#include <string.h>

/* Defines emulated_NAME, whose lane `i` is `value`. That may use the lanes `a` and `b` of two
 * arguments, and a `number`. */
#define EMULATE_LANES(name, result_type, argument_type, value)                                     \
    static inline simde__m512i emulated_##name(simde__m512i first, simde__m512i second,            \
                                               uint64_t number)                                    \
    {                                                                                              \
        argument_type a[sizeof first / sizeof(argument_type)], b[sizeof a / sizeof *a];            \
        result_type result[sizeof first / sizeof(result_type)];                                    \
        memcpy(a, &first, sizeof a);                                                               \
        memcpy(b, &second, sizeof b);                                                              \
        (void)number;                                                                              \
        for (size_t i = 0; i < sizeof result / sizeof *result; i++) result[i] = (value);           \
        memcpy(&first, result, sizeof result);                                                     \
        return first;                                                                              \
    }

EMULATE_LANES(srav_epi32, int32_t, int32_t, a[i] >> ((uint32_t)b[i] > 31 ? 31 : b[i]))
EMULATE_LANES(cvtepu8_epi16, uint16_t, uint8_t, a[i])
EMULATE_LANES(cvtepu8_epi32, uint32_t, uint8_t, a[i])
EMULATE_LANES(cvtepi32_epi8, uint8_t, uint32_t, (uint8_t)a[i % 16])

/* The number is the mask, with the order above it. */
EMULATE_LANES(mask_shuffle_epi32, int32_t, int32_t,
              number >> i & 1 ? b[i / 4 * 4 + (number >> (16 + i % 4 * 2) & 3)] : a[i])

static inline void emulated_store_bytes(void *output, uint64_t mask, simde__m512i bytes)
{
    for (size_t i = 0; i < sizeof bytes; i++)
        if (mask >> i & 1) ((uint8_t *)output)[i] = ((const uint8_t *)&bytes)[i];
}

static inline simde__m512i emulated_load_bytes(uint64_t mask, const void *input)
{
    simde__m512i bytes = simde_mm512_setzero_si512();
    for (size_t i = 0; i < sizeof bytes; i++)
        if (mask >> i & 1) ((uint8_t *)&bytes)[i] = ((const uint8_t *)input)[i];
    return bytes;
}

/* SIMDe 0.7.4 gives this alias the wrong parameters. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

/* Later versions of SIMDe have some of these. */
#undef _mm512_srav_epi32
#undef _mm512_srai_epi32
#undef _mm512_cvtepu8_epi16
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepi32_epi8
#undef _mm512_maskz_loadu_epi8
#undef _mm512_mask_shuffle_epi32
#undef _mm512_mask_storeu_epi8
#undef _mm256_mask_storeu_epi8
#undef _mm_mask_storeu_epi8
#define _mm512_srav_epi32(a, b) emulated_srav_epi32(a, b, 0)
#define _mm512_srai_epi32(a, count) _mm512_srav_epi32(a, _mm512_set1_epi32(count))
#define _mm512_cvtepu8_epi16(a)                                                                    \
    emulated_cvtepu8_epi16(_mm512_castsi256_si512(a), _mm512_setzero_si512(), 0)
#define _mm512_cvtepu8_epi32(a)                                                                    \
    emulated_cvtepu8_epi32(_mm512_castsi128_si512(a), _mm512_setzero_si512(), 0)
#define _mm512_cvtepi32_epi8(a)                                                                    \
    _mm512_castsi512_si128(emulated_cvtepi32_epi8(a, _mm512_setzero_si512(), 0))
#define _mm512_maskz_loadu_epi8 emulated_load_bytes
#define _mm512_mask_shuffle_epi32(kept, mask, a, order)                                            \
    emulated_mask_shuffle_epi32(kept, a, (uint16_t)(mask) | (uint64_t)(order) << 16)
#define _mm512_mask_storeu_epi8 emulated_store_bytes
#define _mm256_mask_storeu_epi8(output, mask, a)                                                   \
    emulated_store_bytes(output, (uint32_t)(mask), _mm512_castsi256_si512(a))
#define _mm_mask_storeu_epi8(output, mask, a)                                                      \
    emulated_store_bytes(output, (uint16_t)(mask), _mm512_castsi128_si512(a))

#endif
