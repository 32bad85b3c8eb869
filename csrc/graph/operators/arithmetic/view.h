/* A tensor's elements in another order, or repeated, and the copying of a stretch of them. */
#ifndef ELK_GRAPH_OPERATORS_ARITHMETIC_VIEW_H
#define ELK_GRAPH_OPERATORS_ARITHMETIC_VIEW_H

#include "format/tensor.h"

/* Axis 0 changes fastest. Starts with no axes, as the view of one element. */
typedef struct elk_view {
    size_t element_bytes;
    int rank;
    size_t sizes[ELK_MAX_RANK];
    size_t strides[ELK_MAX_RANK]; /* in elements; 0 repeats */
} elk_view;

/* Adds an axis outside the others, and joins it with the last if that changes nothing. */
void elk_view_add_axis(elk_view *view, size_t size, size_t stride);

/* Whether the view is the tensor's first elements, in their own order. */
bool elk_view_is_dense(const elk_view *view);

/* The number of elements after which the view repeats itself or ends. */
size_t elk_view_period(const elk_view *view);

/* Copies `count` elements of the view of `data`, starting with its element number `first`. */
void elk_view_copy(const elk_view *view, const void *data, size_t first, size_t count,
                   void *output);

#endif
