/* x86 intrinsics for a processor that lacks them: SIMDe's, and the few that it does not have. */
#ifndef ELK_TESTS_KERNELS_EMULATION_H
#define ELK_TESTS_KERNELS_EMULATION_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <fenv.h>
#include <math.h>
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
EMULATE_LANES(cvtepi16_epi32, int32_t, int16_t, a[i])

EMULATE_LANES(cvtepu8_epi32, uint32_t, uint8_t, a[i])
EMULATE_LANES(cvtepu16_epi32, uint32_t, uint16_t, a[i])
EMULATE_LANES(cvtepi32_epi8, uint8_t, uint32_t, i < 16 ? (uint8_t)a[i] : 0)
EMULATE_LANES(cvtepi32_ps, float, int32_t, (float)a[i])
EMULATE_LANES(floor_ps, int32_t, float, fabsf(a[i]) < 0x1p31f ? (int32_t)floorf(a[i]) : INT32_MIN)

/* The number is the mask, with the order above it. */
EMULATE_LANES(mask_shuffle_epi32, int32_t, int32_t,
              number >> i & 1 ? b[i / 4 * 4 + (number >> (16 + i % 4 * 2) & 3)] : a[i])

static inline void emulated_store_bytes(void *output, uint64_t mask, simde__m512i lanes)
{
    for (size_t i = 0; i < sizeof lanes; i++)
        if (mask >> i & 1) ((uint8_t *)output)[i] = ((const uint8_t *)&lanes)[i];
}

static inline simde__m512i emulated_load_bytes(uint64_t mask, const void *input)
{
    uint8_t lanes[sizeof(simde__m512i)];
    for (size_t i = 0; i < sizeof lanes; i++)
        lanes[i] = mask >> i & 1 ? ((const uint8_t *)input)[i] : 0;
    return simde_mm512_loadu_si512(lanes);
}

/* Volatile keeps the arithmetic between the changes of mode. */
static inline simde__m512 emulated_fmadd_down(simde__m512 a, simde__m512 b, simde__m512 c)
{
    volatile union {
        simde__m512 whole;
        float lanes[16];
    } x = {a}, y = {b}, z = {c};
    fesetround(FE_DOWNWARD);
    for (size_t i = 0; i < 16; i++) z.lanes[i] = fmaf(x.lanes[i], y.lanes[i], z.lanes[i]);
    fesetround(FE_TONEAREST);
    return z.whole;
}

#ifndef _MM_FROUND_NO_EXC
#define _MM_FROUND_NO_EXC SIMDE_MM_FROUND_NO_EXC
#endif

/* Only rounding down is emulated: any other mode fails to compile. */
#define ROUNDED_DOWN(mode, value)                                                                  \
    ((void)sizeof(char[((mode) & 3) == _MM_FROUND_TO_NEG_INF ? 1 : -1]), value)
#define EMULATED_UNARY(name, a) emulated_##name(a, _mm512_setzero_si512(), 0)

/* SIMDe 0.7.4 gives this alias the wrong parameters. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

/* Later versions of SIMDe have some of these. */
#undef _mm512_srav_epi32
#undef _mm512_srai_epi32
#undef _mm512_cvtepu8_epi16
#undef _mm512_mask_shuffle_epi32
#undef _mm512_mask_storeu_epi8
#undef _mm256_mask_storeu_epi8
#undef _mm_mask_storeu_epi8
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepi16_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtepi32_ps
#undef _mm512_cvt_roundps_epi32
#undef _mm512_fmadd_round_ps
#undef _mm512_maskz_loadu_epi8
#define _mm512_cvtepu8_epi32(a) EMULATED_UNARY(cvtepu8_epi32, _mm512_castsi128_si512(a))
#define _mm512_cvtepi16_epi32(a) EMULATED_UNARY(cvtepi16_epi32, _mm512_castsi256_si512(a))
#define _mm512_cvtepu16_epi32(a) EMULATED_UNARY(cvtepu16_epi32, _mm512_castsi256_si512(a))
#define _mm512_cvtepi32_epi8(a) _mm512_castsi512_si128(EMULATED_UNARY(cvtepi32_epi8, a))
#define _mm512_cvtepi32_ps(a) _mm512_castsi512_ps(EMULATED_UNARY(cvtepi32_ps, a))
#define _mm512_cvt_roundps_epi32(a, mode)                                                          \
    ROUNDED_DOWN(mode, EMULATED_UNARY(floor_ps, _mm512_castps_si512(a)))
#define _mm512_fmadd_round_ps(a, b, c, mode) ROUNDED_DOWN(mode, emulated_fmadd_down(a, b, c))
#define _mm512_maskz_loadu_epi8 emulated_load_bytes
#define _mm512_srav_epi32(a, b) emulated_srav_epi32(a, b, 0)
#define _mm512_srai_epi32(a, count) _mm512_srav_epi32(a, _mm512_set1_epi32(count))
#define _mm512_cvtepu8_epi16(a) EMULATED_UNARY(cvtepu8_epi16, _mm512_castsi256_si512(a))
#define _mm512_mask_shuffle_epi32(kept, mask, a, order)                                            \
    emulated_mask_shuffle_epi32(kept, a, (uint16_t)(mask) | (uint64_t)(order) << 16)
#define _mm512_mask_storeu_epi8 emulated_store_bytes
#define _mm256_mask_storeu_epi8(output, mask, a)                                                   \
    emulated_store_bytes(output, (uint32_t)(mask), _mm512_castsi256_si512(a))
#define _mm_mask_storeu_epi8(output, mask, a)                                                      \
    emulated_store_bytes(output, (uint16_t)(mask), _mm512_castsi128_si512(a))

#endif
