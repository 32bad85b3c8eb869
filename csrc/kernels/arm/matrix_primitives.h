/* The primitives of matrix/simd/level.h for 64-bit Arm. The including file defines WEIGHT_BYTES
 * as 1 for the dot-product extension or else 2. */
#ifndef ELK_KERNELS_ARM_MATRIX_PRIMITIVES_H
#define ELK_KERNELS_ARM_MATRIX_PRIMITIVES_H

#include <arm_neon.h>

#include "kernels/matrix/simd/common.h"

enum { VECTOR_BYTES = 16, LANES = 4, PANEL_VECTORS = 4, SUM_REGISTERS = 24 };
enum { SIGNED_BYTES = WEIGHT_BYTES == 1, PLANAR = WEIGHT_BYTES == 2 };

typedef int32x4_t vector;

#define AS_BYTES vreinterpretq_s8_s32
#define AS_HALVES vreinterpretq_s16_s32
#define AS_FLOATS vreinterpretq_f32_s32
#define add_32 vaddq_s32
#define min_32 vminq_s32
#define max_32 vmaxq_s32
#define splat_32 vdupq_n_s32
#define exclusive_or veorq_s32

INLINE vector load(const void *bytes)
{
    return vreinterpretq_s32_u8(vld1q_u8(bytes));
}

INLINE void store(void *output, vector bytes)
{
    vst1q_u8(output, vreinterpretq_u8_s32(bytes));
}

INLINE vector splat_8(uint8_t value)
{
    return vreinterpretq_s32_u8(vdupq_n_u8(value));
}

INLINE void store_part(uint8_t *output, vector bytes, int part, int parts, size_t count)
{
    const size_t size = (size_t)(VECTOR_BYTES / parts);
    if (count == size) {
        memcpy(output, (const uint8_t *)&bytes + (size_t)part * size, size);
        return;
    }
    uint8_t spilled[VECTOR_BYTES];
    store(spilled, bytes);
    copy_few_bytes(output, spilled + (size_t)part * size, count, size);
}

/* Into lane 0, which the multiplications then name. The intrinsics that load one lane or fill all
 * of them would take a slot in a vector pipeline as well as one in a load pipeline. */
INLINE vector load_step(const uint8_t *input)
{
    typedef float __attribute__((may_alias, aligned(1))) step;
    vector lanes;
    __asm__("ldr %s0, %1" : "=w"(lanes) : "m"(*(const step *)input));
    return lanes;
}

INLINE vector pinned(vector value)
{
    __asm__ volatile("" : "+w"(value));
    return value;
}

/* With the intrinsic, GCC copies every sum to another register and back. */
INLINE vector add_real_step(vector sums, vector step, vector weights)
{
    __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sums) : "w"(weights), "w"(step));
    return sums;
}

INLINE vector add_real_products(vector sums, vector inputs, vector weights)
{
    return vreinterpretq_s32_f32(vfmaq_f32(AS_FLOATS(sums), AS_FLOATS(inputs), AS_FLOATS(weights)));
}

INLINE vector clamp_real(vector sums, const elk_output_stage *stage)
{
    const float32x4_t raised = vmaxq_f32(AS_FLOATS(sums), vdupq_n_f32(stage->real_low));
    return vreinterpretq_s32_f32(vminq_f32(raised, vdupq_n_f32(stage->real_high)));
}

INLINE vector narrow_to_words(vector first, vector second)
{
    return vreinterpretq_s32_s16(vqmovn_high_s32(vqmovn_s32(first), second));
}

INLINE vector widen_words(const uint8_t *input)
{
    return vmovl_s16(vreinterpret_s16_u8(vld1_u8(input)));
}

INLINE vector load_byte_weights(const uint8_t *weights)
{
    return WEIGHT_BYTES == 1 ? load(weights)
                             : vreinterpretq_s32_s16(vmovl_s8(vld1_s8((const int8_t *)weights)));
}

INLINE void store_largest_lanes(void *output, vector first, vector second)
{
    const vector pairs = vpmaxq_s32(first, second);
    vst1_s32(output, vget_low_s32(vpmaxq_s32(pairs, pairs)));
}

INLINE vector load_pieces(const uint8_t *const *rows, size_t at)
{
    return load(rows[0] + at);
}

INLINE void transpose_fours(vector rows[4])
{
    const int32x4x2_t even = vzipq_s32(rows[0], rows[2]), odd = vzipq_s32(rows[1], rows[3]);
    UNROLLED (i, 2) {
        rows[2 * i] = vzip1q_s32(even.val[i], odd.val[i]);
        rows[2 * i + 1] = vzip2q_s32(even.val[i], odd.val[i]);
    }
}

INLINE vector as_step(vector fours)
{
    const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return PLANAR ? vreinterpretq_s32_s8(vqtbl1q_s8(AS_BYTES(fours), order)) : fours;
}

INLINE vector as_two_steps(vector fours)
{
    const uint8x16_t order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return vreinterpretq_s32_s8(vqtbl1q_s8(AS_BYTES(fours), order));
}

#if WEIGHT_BYTES == 1

INLINE vector add_step(vector sums, vector step, vector weights)
{
    return vdotq_laneq_s32(sums, AS_BYTES(weights), AS_BYTES(step), 0);
}

INLINE vector add_products(vector sums, vector inputs, vector weights)
{
    return vdotq_s32(sums, AS_BYTES(inputs), AS_BYTES(weights));
}

#define add_some_products(sums, inputs, weights, count) add_products(sums, inputs, weights)

INLINE int16x8_t interleave_pair(const vector taps[2], int v)
{
    const int8x16_t first = AS_BYTES(taps[0]), second = AS_BYTES(taps[1]);
    return vreinterpretq_s16_s8(v < 2 ? vzip1q_s8(first, second) : vzip2q_s8(first, second));
}

INLINE vector interleave(const vector taps[4], int v)
{
    const int16x8_t first = interleave_pair(taps, v), second = interleave_pair(taps + 2, v);
    return vreinterpretq_s32_s16(v % 2 ? vzip2q_s16(first, second) : vzip1q_s16(first, second));
}

INLINE void store_lane_sums(int32_t *output, const vector sums[4], int32_t factor)
{
    const vector totals = vpaddq_s32(vpaddq_s32(sums[0], sums[1]), vpaddq_s32(sums[2], sums[3]));
    vst1q_s32(output, vmulq_n_s32(totals, factor));
}

#else

INLINE vector add_step(vector sums, vector step, vector weights)
{
    sums = vmlal_laneq_s16(sums, vget_low_s16(AS_HALVES(weights)), AS_HALVES(step), 0);
    return vmlal_high_laneq_s16(sums, AS_HALVES(weights), AS_HALVES(step), 1);
}

INLINE vector add_some_products(vector sums, vector inputs, vector weights, int count)
{
    sums = vmlal_s16(sums, vget_low_s16(AS_HALVES(inputs)), vget_low_s16(AS_HALVES(weights)));
    return count == 1 ? sums : vmlal_high_s16(sums, AS_HALVES(inputs), AS_HALVES(weights));
}

#define add_products(sums, inputs, weights) add_some_products(sums, inputs, weights, 2)

INLINE vector interleave(const vector taps[2], int v)
{
    const uint8x16_t fours =
        vreinterpretq_u8_s32(v < 2 ? vzip1q_s32(taps[0], taps[1]) : vzip2q_s32(taps[0], taps[1]));
    return vreinterpretq_s32_u16(v % 2 ? vmovl_high_u8(fours) : vmovl_u8(vget_low_u8(fours)));
}

INLINE vector widen_bytes(const uint8_t *input, uint8_t flip, uint8_t zero)
{
    return vreinterpretq_s32_u16(
        vsubl_u8(veor_u8(vld1_u8(input), vdup_n_u8(flip)), vdup_n_u8(zero)));
}

#endif

enum { LOWEST_QUICK_EXPONENT = -31, HIGHEST_QUICK_EXPONENT = 0 };

typedef struct rescaler {
    vector mantissas, exponents;
} rescaler;

INLINE rescaler make_rescaler(vector mantissas, vector exponents)
{
    return (rescaler){mantissas, exponents};
}

/* The rounding shift sends ties up, so a negative value that is to be shifted first loses 1. */
INLINE vector rescale_quickly(vector sums, const rescaler *r, bool rectified)
{
    vector high = vqrdmulhq_s32(sums, r->mantissas);
    if (!rectified) high = vsraq_n_s32(high, vandq_s32(high, r->exponents), 31);
    return vrshlq_s32(high, r->exponents);
}

INLINE vector rescale(vector sums, vector mantissas, vector exponents)
{
    const rescaler right = {mantissas, vminq_s32(exponents, splat_32(0))};
    return rescale_quickly(vshlq_s32(sums, vmaxq_s32(exponents, splat_32(0))), &right, false);
}

/* Results are clamped as distances above the lowest, which serves both 8-bit types. */
typedef struct bounds {
    int16x8_t zero_above_low;
    uint8x16_t high_above_low, low;
} bounds;

INLINE bounds make_bounds(const elk_output_stage *stage)
{
    return (bounds){vdupq_n_s16((int16_t)(stage->zero_point - stage->low)),
                    vdupq_n_u8((uint8_t)(stage->high - stage->low)),
                    vdupq_n_u8((uint8_t)stage->low)};
}

INLINE vector narrow(const vector values[4], const bounds *b, bool rectified)
{
    int16x8_t halves[2];
    UNROLLED (i, 2) {
        halves[i] = vqmovn_high_s32(vqmovn_s32(values[2 * i]), values[2 * i + 1]);
        if (!rectified) halves[i] = vqaddq_s16(halves[i], b->zero_above_low);
    }
    const uint8x16_t bytes = vqmovun_high_s16(vqmovun_s16(halves[0]), halves[1]);
    return vreinterpretq_s32_u8(vaddq_u8(vminq_u8(bytes, b->high_above_low), b->low));
}

INLINE vector in_order(vector bytes)
{
    return bytes;
}

#endif
