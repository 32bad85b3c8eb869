/* elk_image_convert() with a given level's kernels. */
#ifndef ELK_KERNELS_IMAGE_RESIZE_H
#define ELK_KERNELS_IMAGE_RESIZE_H

#include "kernels/kernels.h"

/* The arguments are valid. */
elk_status elk_resize_with(const elk_kernels *kernels, const elk_image *source,
                           const elk_image *target, const elk_image_options *options);

void elk_copy_with(const elk_kernels *kernels, const void *frame, void *copy, size_t bytes);

#endif
