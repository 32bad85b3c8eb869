/* The element-wise kernels for NEON: the primitives that elementwise/simd/vectors.h declares. */
#define VECTOR_BYTES 16

#include <arm_neon.h>

#include "kernels/elementwise/simd/table.h"

static inline ints widen_to_ints(const uint8_t *from)
{
    return (ints)vmovl_u16(vget_low_u16(vmovl_u8(vld1_u8(from))));
}

static inline ints widen_shorts(const void *from)
{
    return (ints)vmovl_s16(vld1_s16(from));
}

static inline words widen_to_words(const uint8_t *from)
{
    return (words)vmovl_u8(vld1_u8(from));
}

static inline void store_bytes(void *to, bytes value, size_t count)
{
    copy_at_most(to, &value, count, VECTOR_BYTES);
}

static inline void store_low_bytes(uint8_t *to, ints value, size_t count)
{
    const uint8x8_t picked = vqtbl1_u8((uint8x16_t)value, vcreate_u8(0x0c080400));
    const uint32_t low = vget_lane_u32(vreinterpret_u32_u8(picked), 0);
    copy_at_most(to, &low, count, LANES);
}

static inline ints high_multiply(ints a, ints b)
{
    return (ints)vqrdmulhq_s32((int32x4_t)a, (int32x4_t)b);
}

static inline shorts multiply_shorts(shorts a, shorts b)
{
    return (shorts)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b);
}

static inline shorts add_saturating(shorts a, shorts b)
{
    return (shorts)vqaddq_s16((int16x8_t)a, (int16x8_t)b);
}

static inline bytes max_bytes(bytes a, bytes b)
{
    return (bytes)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b);
}

static inline words min_words(words a, words b)
{
    return (words)vminq_u16((uint16x8_t)a, (uint16x8_t)b);
}

static inline ints min_ints(ints a, ints b)
{
    return (ints)vminq_s32((int32x4_t)a, (int32x4_t)b);
}

static inline ints max_ints(ints a, ints b)
{
    return (ints)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

/* The instructions for these two treat NaN differently. */
static inline floats min_floats(floats a, floats b)
{
    return CHOOSE(a < b, a, b);
}

static inline floats max_floats(floats a, floats b)
{
    return CHOOSE(a > b, a, b);
}

static inline floats square_roots(floats value)
{
    return (floats)vsqrtq_f32((float32x4_t)value);
}

static inline floats multiply_add(floats a, floats b, floats c)
{
    return (floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

static inline bool any_lacks(ints value, ints bits)
{
    return vminvq_u32((uint32x4_t)(value & bits)) == 0;
}

static inline unsigned smallest_word(words value)
{
    return vminvq_u16((uint16x8_t)value);
}

static inline int32_t sum_of_lanes(ints value)
{
    return vaddvq_s32((int32x4_t)value);
}

static inline ints look_up_ints(const int32_t *table, ints index)
{
    return (ints){table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
}

static void lookup(const uint8_t *input, uint8_t *output, size_t count, const uint8_t *table)
{
    const uint8x16x4_t first = vld1q_u8_x4(table), second = vld1q_u8_x4(table + 64);
    const uint8x16x4_t third = vld1q_u8_x4(table + 128), fourth = vld1q_u8_x4(table + 192);
    size_t done = 0;
    for (; done + VECTOR_BYTES <= count; done += VECTOR_BYTES) {
        const uint8x16_t index = vld1q_u8(input + done);
        uint8x16_t found = vqtbl4q_u8(first, index);
        found = vqtbx4q_u8(found, second, index - 64);
        found = vqtbx4q_u8(found, third, index - 128);
        vst1q_u8(output + done, vqtbx4q_u8(found, fourth, index - 192));
    }
    for (; done < count; done++) output[done] = table[input[done]];
}

void elk_elementwise_init_neon(elk_elementwise_kernels *kernels)
{
    *kernels = vector_kernels;
}
