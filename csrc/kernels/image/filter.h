/* The weights of old pixels in new ones, along one axis.
 *
 * A new pixel is the mean of the area that it covers. When enlarging, that area is taken to be one
 * old pixel wide, which is bilinear interpolation. */
#ifndef ELK_KERNELS_IMAGE_FILTER_H
#define ELK_KERNELS_IMAGE_FILTER_H

#include <math.h>

#include "base/memory.h"

typedef struct elk_filter {
    size_t from;       /* old pixels */
    size_t taps;       /* the most of them that one new pixel weighs */
    double step, span; /* between new pixels, and of one, in old pixels */
    int whole;         /* what the weights of each new pixel add up to, exactly */
} elk_filter;

static inline elk_filter elk_filter_of(size_t from, size_t to, int bits)
{
    const double step = (double)from / (double)to, span = fmax(step, 1);
    const size_t reach = from % to == 0 ? from / to : (size_t)ceil(span) + 1;
    return (elk_filter){from, elk_min_size(reach, from), step, span, 1 << bits};
}

/* Writes the `taps` weights of new pixel `index`. Returns the old pixel that the first is for. */
static inline size_t elk_filter_weigh(const elk_filter *filter, size_t index, uint16_t *weights)
{
    const double start = ((double)index + 0.5) * filter->step - filter->span / 2;
    const size_t first = elk_min_size(start > 0 ? (size_t)start : 0, filter->from - filter->taps);
    const double per_pixel = filter->whole / filter->span;
    int given = 0;
    for (size_t tap = 0; tap < filter->taps; tap++) {
        const double share = ((double)(first + tap + 1) - start) * per_pixel;
        const bool is_rest = share > filter->whole || tap + 1 == filter->taps;
        const int covered = is_rest ? filter->whole : (int)(share > 0 ? share + 0.5 : 0);
        weights[tap] = (uint16_t)(covered - given);
        given = covered;
    }
    return first;
}

#endif
