/* elk_rescale() on x86 vectors: a part of matrix_primitives.h.
 *
 * For a multiplier r = mantissa * 2^(-31 - n), the two roundings come to one:
 *
 *     floor(sum * r + 1/2 + e),    where e is 0 if n = 0, and else 2^(-n - 1) with the sum's sign
 */
#ifndef ELK_KERNELS_X86_MATRIX_RESCALE_H
#define ELK_KERNELS_X86_MATRIX_RESCALE_H

/* 64-bit products come in two vectors: the even lanes' and the odd lanes'. */
INLINE vector odd_lanes(vector values)
{
    return MM(srli_epi64)(values, 32);
}

#if VECTOR_BYTES == 64

#define splat_64 _mm512_set1_epi64

INLINE vector high_halves(vector even, vector odd)
{
    return _mm512_mask_shuffle_epi32(odd, 0x5555, even, 0xf5);
}

/* Two fused multiply-adds that round down give that floor exactly, in four instructions. Split r
 * into `coarse`, a multiple of 2^-23, and the rest, `fine`; both are floats. The result reaches an
 * integer k just when
 *
 *     sum * fine + 1/2 + e  >=  k - sum * coarse
 *
 * A sum whose result is not clamped is at most 2^23 in size, so it is a float and the left side is
 * within 2 of zero. There every multiple of 2^-23, such as the right side, is a float too; and
 * rounding down never carries a number past a float. Nor, in the second step, past k. */
enum { LOWEST_QUICK_EXPONENT = -14, HIGHEST_QUICK_EXPONENT = 0 };

typedef struct rescaler {
    __m512 coarse, fine;
    __m512 half_for_positive, half_for_negative; /* 1/2 + e */
} rescaler;

INLINE __m512 power_of_two(vector exponents)
{
    return AS_FLOATS(_mm512_slli_epi32(add_32(exponents, splat_32(127)), 23));
}

INLINE rescaler make_rescaler(vector mantissas, vector exponents)
{
    const vector coarse_bits =
        _mm512_sllv_epi32(splat_32(-1), _mm512_sub_epi32(splat_32(8), exponents));
    const __m512 unit = power_of_two(add_32(exponents, splat_32(-31))), half = _mm512_set1_ps(0.5f);
    const __m512 e =
        AS_FLOATS(_mm512_and_si512(AS_INTEGERS(power_of_two(add_32(exponents, splat_32(-1)))),
                                   _mm512_srai_epi32(exponents, 31)));
    return (rescaler){
        .coarse = _mm512_mul_ps(_mm512_cvtepi32_ps(_mm512_and_si512(coarse_bits, mantissas)), unit),
        .fine =
            _mm512_mul_ps(_mm512_cvtepi32_ps(_mm512_andnot_si512(coarse_bits, mantissas)), unit),
        .half_for_positive = _mm512_add_ps(half, e),
        .half_for_negative = _mm512_sub_ps(half, e),
    };
}

INLINE vector rescale_quickly(vector sums, const rescaler *r, bool rectified)
{
    enum { DOWN = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC };
    const __m512 reals = _mm512_cvtepi32_ps(sums);
    const __m512 half = rectified
                            ? r->half_for_positive
                            : _mm512_mask_blend_ps(_mm512_movepi32_mask(sums), r->half_for_positive,
                                                   r->half_for_negative);
    const __m512 rest = _mm512_fmadd_round_ps(reals, r->fine, half, DOWN);
    return _mm512_cvt_roundps_epi32(_mm512_fmadd_round_ps(reals, r->coarse, rest, DOWN), DOWN);
}

#else

#define splat_64 _mm256_set1_epi64x

INLINE vector high_halves(vector even, vector odd)
{
    return _mm256_blend_epi32(odd, _mm256_shuffle_epi32(even, 0xf5), 0x55);
}

/* AVX2 cannot choose how an instruction rounds, so this is in 64-bit integers. With n > 0, only
 * their high halves are needed. */
enum { LOWEST_QUICK_EXPONENT = -31, HIGHEST_QUICK_EXPONENT = -1 };

typedef struct rescaler {
    vector mantissas[2], roundings[2]; /* even and odd; 1/2 + e for a positive sum */
    vector last_shifts;                /* n - 1 */
} rescaler;

INLINE rescaler make_rescaler(vector mantissas, vector exponents)
{
    rescaler r;
    r.last_shifts = exclusive_or(exponents, splat_32(-1));
    UNROLLED (i, 2) {
        const vector shifts = odd_lanes(i ? r.last_shifts : _mm256_slli_epi64(r.last_shifts, 32));
        r.mantissas[i] = i ? odd_lanes(mantissas) : mantissas;
        r.roundings[i] = _mm256_add_epi64(_mm256_sllv_epi64(splat_64(INT64_C(1) << 31), shifts),
                                          splat_64(1 << 30));
    }
    return r;
}

INLINE vector rescale_quickly(vector sums, const rescaler *r, bool rectified)
{
    vector products[2];
    UNROLLED (i, 2) {
        const vector values = i ? odd_lanes(sums) : sums;
        products[i] = _mm256_add_epi64(_mm256_mul_epi32(values, r->mantissas[i]), r->roundings[i]);
        if (!rectified)
            products[i] =
                _mm256_sub_epi64(products[i], _mm256_and_si256(values, splat_64(INT64_C(1) << 31)));
    }
    return _mm256_srav_epi32(high_halves(products[0], products[1]), r->last_shifts);
}

#endif

INLINE vector rescale(vector sums, vector mantissas, vector exponents)
{
    const vector left = MM(max_epi32)(exponents, splat_32(0)),
                 right = MM(sub_epi32)(left, exponents);
    const vector shifted = MM(sllv_epi32)(sums, left);
    vector doubled[2];
    UNROLLED (i, 2) {
        const vector product = i ? MM(mul_epi32)(odd_lanes(shifted), odd_lanes(mantissas))
                                 : MM(mul_epi32)(shifted, mantissas);
        doubled[i] = MM(slli_epi64)(MM(add_epi64)(product, splat_64(1 << 30)), 1);
    }
    const vector high = high_halves(doubled[0], doubled[1]), signs = MM(srai_epi32)(high, 31);
    const vector half = MM(srli_epi32)(MM(sllv_epi32)(splat_32(1), right), 1);
    const vector size = MM(srlv_epi32)(add_32(MM(abs_epi32)(high), half), right);
    return MM(sub_epi32)(exclusive_or(size, signs), signs);
}

#endif
