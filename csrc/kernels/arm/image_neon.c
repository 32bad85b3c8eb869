/* The image kernels for NEON. */
#include <arm_neon.h>
#include <string.h>

#include "kernels/image/image.h"

/* Arm's cores notice a run of whole lines, and stop keeping them in the cache by themselves. */
static inline void copy_line(uint8_t *to, const uint8_t *from)
{
    memcpy(to, from, ELK_IMAGE_LINE);
}

static inline void finish_copies(void)
{
}

static inline void blend_line(const elk_row_blend *blend, size_t at, int16_t *sums)
{
    enum { LANES = 8, VECTORS = ELK_IMAGE_LINE / LANES };
    uint16x8_t totals[VECTORS];
    for (size_t i = 0; i < VECTORS; i++) totals[i] = vdupq_n_u16(ELK_ROW_SUM_BIAS);
    for (size_t tap = 0; tap < blend->taps; tap++) {
        const uint8_t *line = blend->first + tap * blend->row_bytes + at;
        const uint16x8_t weight = vdupq_n_u16(blend->weights[tap]);
        for (size_t i = 0; i < VECTORS; i += 2) {
            const uint8x16_t old = vld1q_u8(line + i * LANES);
            totals[i] = vmlaq_u16(totals[i], vmovl_u8(vget_low_u8(old)), weight);
            totals[i + 1] = vmlaq_u16(totals[i + 1], vmovl_high_u8(old), weight);
        }
    }
    for (size_t i = 0; i < VECTORS; i++)
        vst1q_s16(sums + i * LANES, vreinterpretq_s16_u16(totals[i]));
}

/* Two new pixels, each as red, green, blue and a spare byte. */
static inline uint8x8_t blend_two(size_t pairs, const size_t *starts, const int16_t *weights,
                                  const int16_t *sums)
{
    int32x4_t a = vdupq_n_s32(ELK_COLUMN_SUM_START), b = a;
    for (size_t pair = 0; pair < pairs; pair++) {
        const int16_t *old = sums + pair * 2 * ELK_IMAGE_CHANNELS;
        const int16x4_t four = vld1_s16(weights + pair * 2 * ELK_IMAGE_GROUP);
        a = vmlal_lane_s16(a, vld1_s16(old + starts[0]), four, 0);
        b = vmlal_lane_s16(b, vld1_s16(old + starts[1]), four, 2);
        a = vmlal_lane_s16(a, vld1_s16(old + starts[0] + ELK_IMAGE_CHANNELS), four, 1);
        b = vmlal_lane_s16(b, vld1_s16(old + starts[1] + ELK_IMAGE_CHANNELS), four, 3);
    }
    const uint16x8_t upper = vuzp2q_u16(vreinterpretq_u16_s32(a), vreinterpretq_u16_s32(b));
    return vshrn_n_u16(upper, ELK_COLUMN_SUM_SHIFT - 16);
}

static inline void blend_group(const elk_column_blend *blend, const size_t *starts,
                               const int16_t *weights, const int16_t *sums, uint8_t *pixels)
{
    static const uint8_t packings[2][16] = {{0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14},
                                            {2, 1, 0, 6, 5, 4, 10, 9, 8, 14, 13, 12}};
    const uint8x16_t packing = vld1q_u8(packings[blend->swap_red_blue]);
    for (size_t x = 0; x < ELK_IMAGE_GROUP; x += 4) {
        const uint8x16_t four =
            vcombine_u8(blend_two(blend->pairs, starts + x, weights + 2 * x, sums),
                        blend_two(blend->pairs, starts + x + 2, weights + 2 * (x + 2), sums));
        vst1q_u8(pixels + x * ELK_IMAGE_CHANNELS, vqtbl1q_u8(four, packing));
    }
}

#include "kernels/image/level.h"

void elk_image_init_neon(elk_image_kernels *kernels)
{
    *kernels = level_kernels;
}
