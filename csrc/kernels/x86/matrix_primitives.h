/* The primitives of matrix/simd/level.h for x86. The including file defines VECTOR_BYTES as 32 or
 * 64, and WEIGHT_BYTES as 1 for VNNI or else 2. */
#ifndef ELK_KERNELS_X86_MATRIX_PRIMITIVES_H
#define ELK_KERNELS_X86_MATRIX_PRIMITIVES_H

#include "kernels/matrix/simd/common.h"
#include "kernels/x86/intrinsics.h"

enum { LANES = VECTOR_BYTES / 4, SIGNED_BYTES = false, PLANAR = false };

INLINE __m128i load_piece(const uint8_t *bytes)
{
    return _mm_loadu_si128((const __m128i *)bytes);
}

#if VECTOR_BYTES == 64

enum { PANEL_VECTORS = 4, SUM_REGISTERS = 24 };
typedef __m512i vector;
#define MM(name) _mm512_##name
#define MM_WHOLE(name) _mm512_##name##_si512
#define AS_FLOATS _mm512_castsi512_ps

INLINE __m256i load_half(const uint8_t *bytes)
{
    return _mm256_loadu_si256((const __m256i *)bytes);
}

INLINE vector in_order(vector bytes)
{
    return _mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), bytes);
}

INLINE vector narrow_to_words(vector first, vector second)
{
    return _mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15),
        _mm512_packs_epi32(first, second));
}

INLINE vector load_pieces(const uint8_t *const *rows, size_t at)
{
    vector pieces = _mm512_castsi128_si512(load_piece(rows[0] + at));
    pieces = _mm512_inserti32x4(pieces, load_piece(rows[4] + at), 1);
    pieces = _mm512_inserti32x4(pieces, load_piece(rows[8] + at), 2);
    return _mm512_inserti32x4(pieces, load_piece(rows[12] + at), 3);
}

INLINE __m128i largest_of_pieces(vector values)
{
    const __m256i half =
        _mm256_max_epi32(_mm512_castsi512_si256(values), _mm512_extracti64x4_epi64(values, 1));
    return _mm_max_epi32(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
}

INLINE void store_part(uint8_t *output, vector bytes, int part, int parts, size_t count)
{
    const uint64_t mask = UINT64_MAX >> (64 - count);
    if (parts == 1) {
        _mm512_mask_storeu_epi8(output, mask, bytes);
        return;
    }
    const __m256i half =
        2 * part < parts ? _mm512_castsi512_si256(bytes) : _mm512_extracti64x4_epi64(bytes, 1);
    if (parts == 2)
        _mm256_mask_storeu_epi8(output, (uint32_t)mask, half);
    else
        _mm_mask_storeu_epi8(output, (uint16_t)mask,
                             part % 2 ? _mm256_extracti128_si256(half, 1)
                                      : _mm256_castsi256_si128(half));
}

#else

enum { PANEL_VECTORS = 2, SUM_REGISTERS = 12 };
typedef __m256i vector;
#define MM(name) _mm256_##name
#define MM_WHOLE(name) _mm256_##name##_si256
#define AS_FLOATS _mm256_castsi256_ps

#define load_half load_piece

INLINE vector in_order(vector bytes)
{
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE vector narrow_to_words(vector first, vector second)
{
    return _mm256_permute4x64_epi64(_mm256_packs_epi32(first, second), _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE vector load_pieces(const uint8_t *const *rows, size_t at)
{
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load_piece(rows[0] + at)),
                                   load_piece(rows[4] + at), 1);
}

INLINE __m128i largest_of_pieces(vector values)
{
    return _mm_max_epi32(_mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1));
}

INLINE void store_part(uint8_t *output, vector bytes, int part, int parts, size_t count)
{
    const __m128i half =
        2 * part < parts ? _mm256_castsi256_si128(bytes) : _mm256_extracti128_si256(bytes, 1);
    if (count != (size_t)(VECTOR_BYTES / parts)) {
        uint8_t spilled[VECTOR_BYTES];
        _mm256_storeu_si256((__m256i *)spilled, bytes);
        copy_few_bytes(output, spilled + part * VECTOR_BYTES / parts, count, VECTOR_BYTES / parts);
    } else if (parts == 1) {
        _mm256_storeu_si256((__m256i *)output, bytes);
    } else if (parts == 2) {
        _mm_storeu_si128((__m128i *)output, half);
    } else {
        const int64_t eight = part % 2 ? _mm_extract_epi64(half, 1) : _mm_cvtsi128_si64(half);
        memcpy(output, &eight, sizeof eight);
    }
}

#endif

#define AS_INTEGERS MM_WHOLE(castps)
#define add_32 MM(add_epi32)
#define min_32 MM(min_epi32)
#define max_32 MM(max_epi32)
#define splat_32 MM(set1_epi32)
#define exclusive_or MM_WHOLE(xor)

INLINE vector load(const void *bytes)
{
    return MM_WHOLE(loadu)(bytes);
}

INLINE void store(void *output, vector bytes)
{
    MM_WHOLE(storeu)(output, bytes);
}

INLINE vector splat_8(uint8_t value)
{
    return MM(set1_epi8)((char)value);
}

/* Given intrinsics, GCC keeps a copy of each sum for every type that it is cast to, and so copies
 * or spills all of them in every step. Hence this, and the multiply-adds in assembly. */
INLINE vector pinned(vector value)
{
#ifndef ELK_EMULATED_INTRINSICS
    __asm__ volatile("" : "+v"(value));
#endif
    return value;
}

INLINE vector load_step(const uint8_t *input)
{
    int32_t step;
    memcpy(&step, input, sizeof step);
    return splat_32(step);
}

INLINE vector add_real_products(vector sums, vector inputs, vector weights)
{
#ifdef ELK_EMULATED_INTRINSICS
    return AS_INTEGERS(MM(fmadd_ps)(AS_FLOATS(inputs), AS_FLOATS(weights), AS_FLOATS(sums)));
#else
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
#endif
}

/* In this order of operands, NaN stays NaN. */
INLINE vector clamp_real(vector sums, const elk_output_stage *stage)
{
    return AS_INTEGERS(MM(min_ps)(MM(set1_ps)(stage->real_high),
                                  MM(max_ps)(MM(set1_ps)(stage->real_low), AS_FLOATS(sums))));
}

INLINE void store_largest_lanes(void *output, vector first, vector second)
{
    const __m128i pairs = largest_of_pieces(
        max_32(MM(unpacklo_epi32)(first, second), MM(unpackhi_epi32)(first, second)));
    const int64_t both = _mm_cvtsi128_si64(_mm_max_epi32(pairs, _mm_unpackhi_epi64(pairs, pairs)));
    memcpy(output, &both, sizeof both);
}

INLINE void transpose_fours(vector rows[4])
{
    vector pairs[4];
    UNROLLED (i, 2) {
        pairs[i] = MM(unpacklo_epi32)(rows[2 * i], rows[2 * i + 1]);
        pairs[2 + i] = MM(unpackhi_epi32)(rows[2 * i], rows[2 * i + 1]);
    }
    UNROLLED (i, 2) {
        rows[2 * i] = MM(unpacklo_epi64)(pairs[2 * i], pairs[2 * i + 1]);
        rows[2 * i + 1] = MM(unpackhi_epi64)(pairs[2 * i], pairs[2 * i + 1]);
    }
}

INLINE vector as_step(vector fours)
{
    return fours;
}

INLINE vector as_two_steps(vector fours)
{
    return narrow_to_words(MM(srai_epi32)(MM(slli_epi32)(fours, 16), 16),
                           MM(srai_epi32)(fours, 16));
}

INLINE vector load_byte_weights(const uint8_t *weights)
{
    return WEIGHT_BYTES == 1 ? load(weights) : MM(cvtepi8_epi16)(load_half(weights));
}

INLINE vector widen_words(const uint8_t *input)
{
    return MM(cvtepi16_epi32)(load_half(input));
}

INLINE vector interleave_pair(const vector taps[2], int v)
{
    return v < 2 ? MM(unpacklo_epi8)(taps[0], taps[1]) : MM(unpackhi_epi8)(taps[0], taps[1]);
}

#if WEIGHT_BYTES == 1

INLINE vector add_products(vector sums, vector inputs, vector weights)
{
#ifdef ELK_EMULATED_INTRINSICS
    return _mm512_dpbusd_epi32(sums, inputs, weights);
#else
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
#endif
}

INLINE vector interleave(const vector taps[4], int v)
{
    const vector first = interleave_pair(taps, v), second = interleave_pair(taps + 2, v);
    return v % 2 ? MM(unpackhi_epi16)(first, second) : MM(unpacklo_epi16)(first, second);
}

INLINE void store_lane_sums(int32_t *output, const vector sums[4], int32_t factor)
{
    const vector first =
        add_32(MM(unpacklo_epi32)(sums[0], sums[1]), MM(unpackhi_epi32)(sums[0], sums[1]));
    const vector second =
        add_32(MM(unpacklo_epi32)(sums[2], sums[3]), MM(unpackhi_epi32)(sums[2], sums[3]));
    const vector all = add_32(MM(unpacklo_epi64)(first, second), MM(unpackhi_epi64)(first, second));
    const __m256i half =
        _mm256_add_epi32(_mm512_castsi512_si256(all), _mm512_extracti64x4_epi64(all, 1));
    const __m128i totals =
        _mm_add_epi32(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
    _mm_storeu_si128((__m128i *)output, _mm_mullo_epi32(totals, _mm_set1_epi32(factor)));
}

#else

INLINE vector add_products(vector sums, vector inputs, vector weights)
{
#ifdef ELK_EMULATED_INTRINSICS
    return add_32(sums, MM(madd_epi16)(inputs, weights));
#else
    __asm__("vpaddd %1, %0, %0" : "+v"(sums) : "v"(MM(madd_epi16)(inputs, weights)));
    return sums;
#endif
}

INLINE vector interleave(const vector taps[2], int v)
{
    const vector pairs = interleave_pair(taps, v), zeros = splat_32(0);
    return v % 2 ? MM(unpackhi_epi8)(pairs, zeros) : MM(unpacklo_epi8)(pairs, zeros);
}

INLINE vector widen_bytes(const uint8_t *input, uint8_t flip, uint8_t zero)
{
    const vector flipped = exclusive_or(MM(cvtepu8_epi16)(load_half(input)), MM(set1_epi16)(flip));
    return MM(sub_epi16)(flipped, MM(set1_epi16)(zero));
}

#endif

#define add_step add_products
#define add_some_products(sums, inputs, weights, count) add_products(sums, inputs, weights)
#define add_real_step add_real_products

#include "kernels/x86/matrix_rescale.h"

/* Results are clamped as distances above the lowest, which serves both 8-bit types. */
typedef struct bounds {
    vector zero_above_low, high_above_low, low;
} bounds;

INLINE bounds make_bounds(const elk_output_stage *stage)
{
    return (bounds){MM(set1_epi16)((int16_t)(stage->zero_point - stage->low)),
                    splat_8((uint8_t)(stage->high - stage->low)), splat_8((uint8_t)stage->low)};
}

INLINE vector narrow(const vector values[4], const bounds *b, bool rectified)
{
    vector halves[2];
    UNROLLED (i, 2) {
        halves[i] = MM(packs_epi32)(values[2 * i], values[2 * i + 1]);
        if (!rectified) halves[i] = MM(adds_epi16)(halves[i], b->zero_above_low);
    }
    return MM(add_epi8)(MM(min_epu8)(MM(packus_epi16)(halves[0], halves[1]), b->high_above_low),
                        b->low);
}

#endif
