/* The shapes that a load gives to a model's inputs. */
#ifndef ELK_GRAPH_FIXED_SHAPES_H
#define ELK_GRAPH_FIXED_SHAPES_H

#include "elkhorn/package.h"
#include "format/tflite/model.h"

/* ELK_INVALID_ARGUMENT unless each of `shapes` names an input. */
elk_status elk_check_fixed_shapes(const elk_model *model, const elk_input_shape *shapes,
                                  size_t count);

/* Gives its shape to each of the inputs of `subgraph` that `shapes` name, and closes its signature.
 * `tensors` is a copy of the subgraph's. */
elk_status elk_fix_shapes(const elk_model *model, int32_t subgraph, const elk_input_shape *shapes,
                          size_t count, elk_tensor *tensors);

/* ELK_INVALID_ARGUMENT, with no change, for a shape that no input can have. */
elk_status elk_set_input_shape(elk_tensor *input, const elk_shape *shape);

#endif
