/* Reading the shapes and axes that operators take as inputs. */
#ifndef ELK_GRAPH_OPERATORS_OPERANDS_H
#define ELK_GRAPH_OPERATORS_OPERANDS_H

#include "graph/operator.h"

/* Input `index`, in a set such as `shape_operands`. */
#define ELK_INPUT(index) (1U << (index))

/* The shape whose dimensions are the values of a constant vector. They may be negative. */
elk_status elk_constant_shape(const elk_tensor *tensor, elk_shape *out_shape);

/* The values of a constant that must have exactly `count`. */
elk_status elk_constant_list(const elk_tensor *tensor, size_t count, int32_t *out_values);

/* A constant with one value, as an axis among `rank`. */
elk_status elk_constant_axis(const elk_tensor *tensor, int rank, int *out_axis);

/* `shape` with one more dimension, of `size`, at `axis`. */
elk_status elk_insert_dimension(elk_shape *shape, int axis, int32_t size);

#endif
