/* The primitives of recurrent/dot_products.h for x86. The including file defines VECTOR_BYTES. */
#ifndef ELK_KERNELS_X86_RECURRENT_PRIMITIVES_H
#define ELK_KERNELS_X86_RECURRENT_PRIMITIVES_H

#define WEIGHT_BYTES 2
#include "kernels/x86/matrix_primitives.h"

INLINE vector add_lanes(vector a, vector b, bool is_real)
{
    return is_real ? AS_INTEGERS(MM(add_ps)(AS_FLOATS(a), AS_FLOATS(b))) : add_32(a, b);
}

INLINE __m128i add_four_lanes(__m128i a, __m128i b, bool is_real)
{
    return is_real ? _mm_castps_si128(_mm_add_ps(_mm_castsi128_ps(a), _mm_castsi128_ps(b)))
                   : _mm_add_epi32(a, b);
}

INLINE void add_totals(uint8_t *sums, const vector four[4], bool is_real)
{
    vector pairs[2];
    UNROLLED (i, 2)
        pairs[i] = add_lanes(MM(unpacklo_epi32)(four[2 * i], four[2 * i + 1]),
                             MM(unpackhi_epi32)(four[2 * i], four[2 * i + 1]), is_real);
    const vector all = add_lanes(MM(unpacklo_epi64)(pairs[0], pairs[1]),
                                 MM(unpackhi_epi64)(pairs[0], pairs[1]), is_real);
#if VECTOR_BYTES == 64
    const __m256i half =
        _mm512_castsi512_si256(add_lanes(all, _mm512_shuffle_i32x4(all, all, 0x4e), is_real));
#else
    const __m256i half = all;
#endif
    const __m128i totals =
        add_four_lanes(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1), is_real);
    _mm_storeu_si128((__m128i *)sums,
                     add_four_lanes(_mm_loadu_si128((const __m128i *)sums), totals, is_real));
}

#endif
