/* The functions of elkhorn/image.h: they check their arguments and choose the kernels. */
#include <stdatomic.h>

#include "kernels/image/resize.h"
#include "kernels/kernels.h"
#include "runtime/handles/sized.h"

/* The level is found once, because reading the environment for each frame would race with any
 * thread that sets it. */
static elk_status find_kernels(elk_kernels *out_kernels)
{
    static atomic_int known_level = ELK_LEVEL_COUNT;
    const int level = known_level;
    if (level != ELK_LEVEL_COUNT) {
        elk_kernels_init_level(out_kernels, (elk_kernel_level)level);
        return ELK_OK;
    }
    ELK_TRY(elk_kernels_init(out_kernels));
    known_level = (int)out_kernels->level;
    return ELK_OK;
}

static bool has_pixels(const elk_image *image)
{
    return image && image->pixels && image->height > 0 && image->width > 0;
}

static bool frame_holds(const elk_image_options *options, const elk_image *source)
{
    const uintptr_t frame = (uintptr_t)options->frame, first = (uintptr_t)source->pixels;
    const size_t bytes =
        (source->height - 1) * source->row_bytes + source->width * ELK_IMAGE_CHANNELS;
    return frame && first >= frame && first - frame + bytes <= options->frame_bytes;
}

elk_status elk_image_convert(const elk_image *source, const elk_image *target,
                             const elk_image_options *given)
{
    elk_image_options options;
    ELK_TRY(ELK_READ_SIZED(elk_image_options, &options, given));
    if (!has_pixels(source) || !has_pixels(target) || !options.table)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "resizing needs two images of at least one pixel, and a table");
    const size_t bytes = options.value_bytes;
    if (bytes > sizeof(uint64_t) || (bytes & (bytes - 1)))
        return elk_fail(ELK_INVALID_ARGUMENT, "value_bytes is %zu, and must be 1, 2, 4 or 8",
                        bytes);
    if (options.frame_copy && !frame_holds(&options, source))
        return elk_fail(ELK_INVALID_ARGUMENT, "the frame to copy does not hold the source");
    elk_kernels kernels;
    ELK_TRY(find_kernels(&kernels));
    return elk_resize_with(&kernels, source, target, &options);
}

elk_status elk_image_resize(const elk_image *source, const elk_image *target, const uint8_t *table,
                            bool swap_red_blue)
{
    const elk_image_options options = {
        .size = sizeof options, .table = table, .swap_red_blue = swap_red_blue};
    return elk_image_convert(source, target, &options);
}

elk_status elk_image_copy(const void *frame, void *frame_copy, size_t frame_bytes)
{
    if (!frame || !frame_copy)
        return elk_fail(ELK_INVALID_ARGUMENT, "copying needs a frame, and memory for its copy");
    elk_kernels kernels;
    ELK_TRY(find_kernels(&kernels));
    elk_copy_with(&kernels, frame, frame_copy, frame_bytes);
    return ELK_OK;
}
