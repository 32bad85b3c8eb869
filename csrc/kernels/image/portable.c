/* The portable image kernels. */
#include <string.h>

#include "kernels/image/image.h"

static inline void copy_line(uint8_t *to, const uint8_t *from)
{
    memcpy(to, from, ELK_IMAGE_LINE);
}

static inline void finish_copies(void)
{
}

static inline void blend_line(const elk_row_blend *blend, size_t at, int16_t *sums)
{
    uint16_t totals[ELK_IMAGE_LINE] = {0};
    for (size_t tap = 0; tap < blend->taps; tap++) {
        const uint8_t *line = blend->first + tap * blend->row_bytes + at;
        for (size_t i = 0; i < ELK_IMAGE_LINE; i++)
            totals[i] = (uint16_t)(totals[i] + blend->weights[tap] * line[i]);
    }
    for (size_t i = 0; i < ELK_IMAGE_LINE; i++) sums[i] = (int16_t)(totals[i] - ELK_ROW_SUM_BIAS);
}

static inline void blend_group(const elk_column_blend *blend, const size_t *starts,
                               const int16_t *weights, const int16_t *sums, uint8_t *pixels)
{
    const size_t red_at = blend->swap_red_blue ? 2 : 0;
    for (size_t x = 0; x < ELK_IMAGE_GROUP; x++, pixels += ELK_IMAGE_CHANNELS) {
        int32_t red = ELK_COLUMN_SUM_START, green = red, blue = red;
        for (size_t pair = 0; pair < blend->pairs; pair++) {
            const int16_t *two = weights + (pair * ELK_IMAGE_GROUP + x) * 2;
            const int16_t *old = sums + starts[x] + pair * 2 * ELK_IMAGE_CHANNELS;
            red += two[0] * old[0] + two[1] * old[3];
            green += two[0] * old[1] + two[1] * old[4];
            blue += two[0] * old[2] + two[1] * old[5];
        }
        pixels[red_at] = (uint8_t)(red >> ELK_COLUMN_SUM_SHIFT);
        pixels[1] = (uint8_t)(green >> ELK_COLUMN_SUM_SHIFT);
        pixels[2 - red_at] = (uint8_t)(blue >> ELK_COLUMN_SUM_SHIFT);
    }
}

#include "kernels/image/level.h"

void elk_image_init_c(elk_image_kernels *kernels)
{
    *kernels = level_kernels;
}
