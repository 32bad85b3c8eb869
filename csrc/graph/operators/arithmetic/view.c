/* A tensor's elements in another order, or repeated, and the copying of a stretch of them. */
#include "graph/operators/arithmetic/view.h"

#include <string.h>

#include "base/memory.h"

void elk_view_add_axis(elk_view *view, size_t size, size_t stride)
{
    if (size == 1) return;
    const int last = view->rank - 1;
    if (last >= 0 && stride == view->sizes[last] * view->strides[last]) {
        view->sizes[last] *= size;
        return;
    }
    view->sizes[view->rank] = size;
    view->strides[view->rank++] = stride;
}

bool elk_view_is_dense(const elk_view *view)
{
    return view->rank == 0 || (view->rank == 1 && view->strides[0] == 1);
}

size_t elk_view_period(const elk_view *view)
{
    size_t period = 1;
    for (int axis = 0; axis < view->rank; axis++)
        if (axis < view->rank - 1 || view->strides[axis] != 0) period *= view->sizes[axis];
    return period;
}

/* Inlined with a constant `width`, so that each copy is one move. */
static inline void copy_spaced(uint8_t *restrict to, const uint8_t *restrict from, size_t count,
                               size_t stride, size_t width)
{
    if (stride == 0)
        for (size_t i = 0; i < count; i++) memcpy(to + i * width, from, width);
    else
        for (size_t i = 0; i < count; i++) memcpy(to + i * width, from + i * stride * width, width);
}

static void copy_run(uint8_t *to, const uint8_t *from, size_t count, size_t stride, size_t width)
{
    if (stride == 1)
        memcpy(to, from, count * width);
    else if (width == 1)
        copy_spaced(to, from, count, stride, 1);
    else if (width == sizeof(float))
        copy_spaced(to, from, count, stride, sizeof(float));
    else
        copy_spaced(to, from, count, stride, width);
}

void elk_view_copy(const elk_view *view, const void *data, size_t first, size_t count, void *output)
{
    const size_t width = view->element_bytes;
    if (view->rank == 0) {
        copy_run(output, data, count, 0, width);
        return;
    }
    size_t position[ELK_MAX_RANK] = {0}, row = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        position[axis] = first % view->sizes[axis];
        first /= view->sizes[axis];
        if (axis > 0) row += position[axis] * view->strides[axis];
    }
    for (uint8_t *to = output; count > 0; position[0] = 0) {
        const size_t length = elk_min_size(count, view->sizes[0] - position[0]);
        const size_t start = row + position[0] * view->strides[0];
        copy_run(to, (const uint8_t *)data + start * width, length, view->strides[0], width);
        to += length * width;
        count -= length;
        for (int axis = 1; axis < view->rank; axis++) {
            row += view->strides[axis];
            if (++position[axis] < view->sizes[axis]) break;
            row -= view->sizes[axis] * view->strides[axis];
            position[axis] = 0;
        }
    }
}
