/* The element-wise kernels for AVX2: the primitives that elementwise/simd/vectors.h declares. */
#define VECTOR_BYTES 32

#include "kernels/elementwise/simd/table.h"
#include "kernels/x86/intrinsics.h"

static inline ints widen_to_ints(const uint8_t *from)
{
    return (ints)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}

static inline ints widen_shorts(const void *from)
{
    return (ints)_mm256_cvtepi16_epi32(_mm_loadu_si128(from));
}

static inline words widen_to_words(const uint8_t *from)
{
    return (words)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)from));
}

static inline void store_bytes(void *to, bytes value, size_t count)
{
    copy_at_most(to, &value, count, VECTOR_BYTES);
}

static inline void store_low_bytes(uint8_t *to, ints value, size_t count)
{
    const __m256i halves = _mm256_shuffle_epi8((__m256i)value, _mm256_set1_epi32(0x0c080400));
    const int64_t low = _mm_cvtsi128_si64(
        _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
    copy_at_most(to, &low, count, LANES);
}

static inline ints high_multiply(ints a, ints b)
{
    const __m256i half = _mm256_set1_epi64x(1 << 30);
    const __m256i even = _mm256_add_epi64(_mm256_mul_epi32((__m256i)a, (__m256i)b), half);
    const __m256i odd =
        _mm256_add_epi64(_mm256_mul_epi32(_mm256_srli_epi64((__m256i)a, 32), (__m256i)b), half);
    return (ints)_mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xaa);
}

static inline shorts multiply_shorts(shorts a, shorts b)
{
    return (shorts)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b);
}

static inline shorts add_saturating(shorts a, shorts b)
{
    return (shorts)_mm256_adds_epi16((__m256i)a, (__m256i)b);
}

static inline bytes max_bytes(bytes a, bytes b)
{
    return (bytes)_mm256_max_epu8((__m256i)a, (__m256i)b);
}

static inline words min_words(words a, words b)
{
    return (words)_mm256_min_epu16((__m256i)a, (__m256i)b);
}

static inline ints min_ints(ints a, ints b)
{
    return (ints)_mm256_min_epi32((__m256i)a, (__m256i)b);
}

static inline ints max_ints(ints a, ints b)
{
    return (ints)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

static inline floats min_floats(floats a, floats b)
{
    return (floats)_mm256_min_ps((__m256)a, (__m256)b);
}

static inline floats max_floats(floats a, floats b)
{
    return (floats)_mm256_max_ps((__m256)a, (__m256)b);
}

static inline floats square_roots(floats value)
{
    return (floats)_mm256_sqrt_ps((__m256)value);
}

static inline floats multiply_add(floats a, floats b, floats c)
{
    return (floats)_mm256_fmadd_ps((__m256)a, (__m256)b, (__m256)c);
}

static inline bool any_lacks(ints value, ints bits)
{
    return _mm256_movemask_epi8((__m256i)((value & bits) == 0)) != 0;
}

static inline unsigned smallest_word(words value)
{
    const __m128i half = _mm_min_epu16(_mm256_castsi256_si128((__m256i)value),
                                       _mm256_extracti128_si256((__m256i)value, 1));
    return (uint16_t)_mm_cvtsi128_si32(_mm_minpos_epu16(half));
}

static inline int32_t sum_of_lanes(ints value)
{
    __m128i sum = _mm_add_epi32(_mm256_castsi256_si128((__m256i)value),
                                _mm256_extracti128_si256((__m256i)value, 1));
    sum = _mm_add_epi32(sum, _mm_srli_si128(sum, 8));
    return _mm_cvtsi128_si32(_mm_add_epi32(sum, _mm_srli_si128(sum, 4)));
}

static inline ints look_up_ints(const int32_t *table, ints index)
{
    return (ints)_mm256_i32gather_epi32(table, (__m256i)index, sizeof *table);
}

/* A shuffle reads 16 entries, and gives 0 for a negative index. So each half of the table is taken
 * as eight rows, each XORed with the one before: counting the index down by 16 until it is negative
 * then XORs together exactly the rows up to its own. */
static void lookup(const uint8_t *input, uint8_t *output, size_t count, const uint8_t *table)
{
    enum { ROW = 16, HALF_ROWS = 8 };
    __m256i rows[2 * HALF_ROWS], previous = _mm256_setzero_si256();
    for (size_t i = 0; i < 2 * (size_t)HALF_ROWS; i++) {
        const __m256i row =
            _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + i * ROW)));
        rows[i] = i % HALF_ROWS ? _mm256_xor_si256(row, previous) : row;
        previous = row;
    }
    size_t done = 0;
    for (; done + VECTOR_BYTES <= count; done += VECTOR_BYTES) {
        const bytes whole = load_bytes(input + done);
        bytes index = whole & INT8_MAX, lower = {0}, upper = {0};
        for (size_t i = 0; i < HALF_ROWS; i++, index -= ROW) {
            lower ^= (bytes)_mm256_shuffle_epi8(rows[i], (__m256i)index);
            upper ^= (bytes)_mm256_shuffle_epi8(rows[HALF_ROWS + i], (__m256i)index);
        }
        const __m256i found = _mm256_blendv_epi8((__m256i)lower, (__m256i)upper, (__m256i)whole);
        store_bytes(output + done, (bytes)found, VECTOR_BYTES);
    }
    for (; done < count; done++) output[done] = table[input[done]];
}

void elk_elementwise_init_avx2(elk_elementwise_kernels *kernels)
{
    *kernels = vector_kernels;
}
