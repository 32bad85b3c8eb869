/* Converts element types and tensor shapes to and from the inference protocol's. */
#ifndef ELK_WIRE_TENSORS_H
#define ELK_WIRE_TENSORS_H

#include "elkhorn/elkhorn.h"
#include "wire/arena.h"
#include "wire/protocol.h"

Inference__DataType elk_wire_data_type(elk_dtype dtype);

/* The same as text, such as "UINT8". */
char *elk_wire_datatype(elk_dtype dtype);

/* Whether a dimension of `tensor` is open. */
bool elk_wire_is_open(const elk_tensor_info *tensor);

/* Sets the name, which is borrowed, the datatype and the shape. False if there is no memory. */
bool elk_wire_set_view(Inference__InferTensor *message, const char *name,
                       const elk_tensor_view *view, elk_arena *arena);

/* The number of the elements of a view whose shape is valid, and their size in memory. */
size_t elk_wire_view_count(const elk_tensor_view *view);
size_t elk_wire_view_bytes(const elk_tensor_view *view);

/* Reads a tensor's type and shape, and gives the size of its elements together. The view's `data`
 * is NULL. False for an unknown type, more than ELK_MAX_RANK axes, a negative dimension, or a
 * size above INT32_MAX bytes even with each dimension of 0 counted as 1. */
bool elk_wire_read_view(const Inference__InferTensor *message, elk_tensor_view *out_view,
                        size_t *out_bytes);

#endif
