/* The image kernels for AVX2. Memory sets their speed, so AVX-512 has none of its own. */
#include "kernels/image/image.h"
#include "kernels/x86/intrinsics.h"

static inline void copy_line(uint8_t *to, const uint8_t *from)
{
    const __m256i low = _mm256_loadu_si256((const void *)from);
    const __m256i high = _mm256_loadu_si256((const void *)(from + sizeof low));
    _mm256_stream_si256((__m256i *)to, low);
    _mm256_stream_si256((__m256i *)to + 1, high);
}

static inline void finish_copies(void)
{
    _mm_sfence();
}

static inline void blend_line(const elk_row_blend *blend, size_t at, int16_t *sums)
{
    enum { LANES = 16, VECTORS = ELK_IMAGE_LINE / LANES };
    __m256i totals[VECTORS];
    for (size_t i = 0; i < VECTORS; i++) totals[i] = _mm256_set1_epi16(-ELK_ROW_SUM_BIAS);
    for (size_t tap = 0; tap < blend->taps; tap++) {
        const uint8_t *line = blend->first + tap * blend->row_bytes + at;
        const __m256i weight = _mm256_set1_epi16((int16_t)blend->weights[tap]);
        for (size_t i = 0; i < VECTORS; i++) {
            const __m256i old =
                _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)(line + i * LANES)));
            totals[i] = _mm256_add_epi16(totals[i], _mm256_mullo_epi16(old, weight));
        }
    }
    for (size_t i = 0; i < VECTORS; i++) _mm256_storeu_si256((void *)(sums + i * LANES), totals[i]);
}

/* Adds two neighbouring old pixels to the red, green and blue in each half of `totals`. */
static inline __m256i add_pair(__m256i totals, const int16_t *low, const int16_t *high,
                               __m256i weights, __m256i by_channel)
{
    const __m256i old =
        _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128((const void *)low)),
                                _mm_loadu_si128((const void *)high), 1);
    return _mm256_add_epi32(totals,
                            _mm256_madd_epi16(_mm256_shuffle_epi8(old, by_channel), weights));
}

static inline __m256i to_words(__m256i first, __m256i second)
{
    return _mm256_packs_epi32(_mm256_srai_epi32(first, ELK_COLUMN_SUM_SHIFT),
                              _mm256_srai_epi32(second, ELK_COLUMN_SUM_SHIFT));
}

/* The low halves of the vectors work on new pixels 0 to 3, and the high halves on 4 to 7. */
static inline void blend_group(const elk_column_blend *blend, const size_t *starts,
                               const int16_t *weights, const int16_t *sums, uint8_t *pixels)
{
    static const int8_t channel_pairs[16] = {0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11};
    static const int8_t packings[2][16] = {{0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14},
                                           {2, 1, 0, 6, 5, 4, 10, 9, 8, 14, 13, 12}};
    const __m256i order = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)channel_pairs));
    __m256i a = _mm256_set1_epi32(ELK_COLUMN_SUM_START), b = a, c = a, d = a;
    for (size_t pair = 0; pair < blend->pairs; pair++) {
        const int16_t *old = sums + pair * 2 * ELK_IMAGE_CHANNELS;
        const __m256i all =
            _mm256_loadu_si256((const void *)(weights + pair * 2 * ELK_IMAGE_GROUP));
        a = add_pair(a, old + starts[0], old + starts[4], _mm256_shuffle_epi32(all, 0x00), order);
        b = add_pair(b, old + starts[1], old + starts[5], _mm256_shuffle_epi32(all, 0x55), order);
        c = add_pair(c, old + starts[2], old + starts[6], _mm256_shuffle_epi32(all, 0xaa), order);
        d = add_pair(d, old + starts[3], old + starts[7], _mm256_shuffle_epi32(all, 0xff), order);
    }
    const __m128i packing = _mm_loadu_si128((const void *)packings[blend->swap_red_blue]);
    const __m256i bytes = _mm256_shuffle_epi8(_mm256_packus_epi16(to_words(a, b), to_words(c, d)),
                                              _mm256_broadcastsi128_si256(packing));
    _mm_storeu_si128((void *)pixels, _mm256_castsi256_si128(bytes));
    _mm_storeu_si128((void *)(pixels + 12), _mm256_extracti128_si256(bytes, 1));
}

#include "kernels/image/level.h"

void elk_image_init_avx2(elk_image_kernels *kernels)
{
    *kernels = level_kernels;
}
