/* The element-wise kernels for AVX-512: the primitives that elementwise/simd/vectors.h declares. */
#define VECTOR_BYTES 64

#include "kernels/elementwise/simd/table.h"
#include "kernels/x86/intrinsics.h"

static inline ints widen_to_ints(const uint8_t *from)
{
    return (ints)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}

static inline ints widen_shorts(const void *from)
{
    return (ints)_mm512_cvtepi16_epi32(_mm256_loadu_si256(from));
}

static inline words widen_to_words(const uint8_t *from)
{
    return (words)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)from));
}

/* For fewer than 64. */
static inline uint64_t first_bits(size_t count)
{
    return (UINT64_C(1) << count) - 1;
}

static inline void store_bytes(void *to, bytes value, size_t count)
{
    if (count >= VECTOR_BYTES)
        _mm512_storeu_si512(to, (__m512i)value);
    else
        _mm512_mask_storeu_epi8(to, first_bits(count), (__m512i)value);
}

static inline void store_low_bytes(uint8_t *to, ints value, size_t count)
{
    const __m128i low = _mm512_cvtepi32_epi8((__m512i)value);
    if (count >= LANES)
        _mm_storeu_si128((void *)to, low);
    else
        _mm_mask_storeu_epi8(to, (uint16_t)first_bits(count), low);
}

static inline ints high_multiply(ints a, ints b)
{
    const __m512i half = _mm512_set1_epi64(1 << 30);
    const __m512i even = _mm512_add_epi64(_mm512_mul_epi32((__m512i)a, (__m512i)b), half);
    const __m512i odd =
        _mm512_add_epi64(_mm512_mul_epi32(_mm512_srli_epi64((__m512i)a, 32), (__m512i)b), half);
    return (ints)_mm512_mask_blend_epi32(0xaaaa, _mm512_srli_epi64(even, 31),
                                         _mm512_add_epi64(odd, odd));
}

static inline shorts multiply_shorts(shorts a, shorts b)
{
    return (shorts)_mm512_mulhrs_epi16((__m512i)a, (__m512i)b);
}

static inline shorts add_saturating(shorts a, shorts b)
{
    return (shorts)_mm512_adds_epi16((__m512i)a, (__m512i)b);
}

static inline bytes max_bytes(bytes a, bytes b)
{
    return (bytes)_mm512_max_epu8((__m512i)a, (__m512i)b);
}

static inline words min_words(words a, words b)
{
    return (words)_mm512_min_epu16((__m512i)a, (__m512i)b);
}

static inline ints min_ints(ints a, ints b)
{
    return (ints)_mm512_min_epi32((__m512i)a, (__m512i)b);
}

static inline ints max_ints(ints a, ints b)
{
    return (ints)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

static inline floats min_floats(floats a, floats b)
{
    return (floats)_mm512_min_ps((__m512)a, (__m512)b);
}

static inline floats max_floats(floats a, floats b)
{
    return (floats)_mm512_max_ps((__m512)a, (__m512)b);
}

static inline floats square_roots(floats value)
{
    return (floats)_mm512_sqrt_ps((__m512)value);
}

static inline floats multiply_add(floats a, floats b, floats c)
{
    return (floats)_mm512_fmadd_ps((__m512)a, (__m512)b, (__m512)c);
}

static inline bool any_lacks(ints value, ints bits)
{
    return _mm512_test_epi32_mask((__m512i)value, (__m512i)bits) != UINT16_MAX;
}

static inline unsigned smallest_word(words value)
{
    const __m256i half = _mm256_min_epu16(_mm512_castsi512_si256((__m512i)value),
                                          _mm512_extracti64x4_epi64((__m512i)value, 1));
    const __m128i quarter =
        _mm_min_epu16(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
    return (uint16_t)_mm_cvtsi128_si32(_mm_minpos_epu16(quarter));
}

static inline int32_t sum_of_lanes(ints value)
{
    const __m256i half = _mm256_add_epi32(_mm512_castsi512_si256((__m512i)value),
                                          _mm512_extracti64x4_epi64((__m512i)value, 1));
    __m128i sum = _mm_add_epi32(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
    sum = _mm_add_epi32(sum, _mm_srli_si128(sum, 8));
    return _mm_cvtsi128_si32(_mm_add_epi32(sum, _mm_srli_si128(sum, 4)));
}

/* Permutations of 32 entries and a tree of blends are quicker than a gather. */
static inline ints look_up_ints(const int32_t *table, ints index)
{
    __m512i found[8];
    for (size_t i = 0; i < 8; i++)
        found[i] = _mm512_permutex2var_epi32(_mm512_loadu_si512(table + 32 * i), (__m512i)index,
                                             _mm512_loadu_si512(table + 32 * i + LANES));
    for (size_t left = 4; left > 0; left /= 2) {
        const uint16_t upper =
            _mm512_test_epi32_mask((__m512i)index, _mm512_set1_epi32((int)(32 * left)));
        for (size_t i = 0; i < left; i++)
            found[i] = _mm512_mask_blend_epi32(upper, found[i], found[i + left]);
    }
    return (ints)found[0];
}

/* Without VBMI the smallest unit of a permutation is a word, so this takes the table as 128 pairs
 * of entries, and gives the pair that holds the entry for the low byte of each word. */
static inline words look_up_pairs(const __m512i *table, words index)
{
    const __m512i pair = (__m512i)(index >> 1);
    const uint32_t upper = _mm512_test_epi16_mask((__m512i)index, _mm512_set1_epi16(0x80));
    return (words)_mm512_mask_blend_epi16(upper,
                                          _mm512_permutex2var_epi16(table[0], pair, table[1]),
                                          _mm512_permutex2var_epi16(table[2], pair, table[3]));
}

static inline bytes look_up_bytes(const __m512i *table, words index)
{
    const words low = look_up_pairs(table, index), high = look_up_pairs(table, index >> 8);
    const uint64_t high_bytes = UINT64_C(0xaaaaaaaaaaaaaaaa);
    const __m512i firsts = _mm512_mask_blend_epi8(high_bytes, (__m512i)low, (__m512i)(high << 8));
    const __m512i seconds = _mm512_mask_blend_epi8(high_bytes, (__m512i)(low >> 8), (__m512i)high);
    return (bytes)_mm512_mask_blend_epi8(_mm512_movepi8_mask((__m512i)(index << 7)), firsts,
                                         seconds);
}

static void lookup(const uint8_t *input, uint8_t *output, size_t count, const uint8_t *table)
{
    __m512i entries[4];
    for (size_t i = 0; i < 4; i++) entries[i] = _mm512_loadu_si512(table + i * VECTOR_BYTES);
    for (; count >= VECTOR_BYTES;
         count -= VECTOR_BYTES, input += VECTOR_BYTES, output += VECTOR_BYTES)
        store_bytes(output, look_up_bytes(entries, (words)load_bytes(input)), VECTOR_BYTES);
    if (count == 0) return;
    const words rest = (words)_mm512_maskz_loadu_epi8(first_bits(count), input);
    store_bytes(output, look_up_bytes(entries, rest), count);
}

void elk_elementwise_init_avx512(elk_elementwise_kernels *kernels)
{
    *kernels = vector_kernels;
}
