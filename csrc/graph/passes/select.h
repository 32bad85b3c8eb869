/* Finds the part of a subgraph that computes some tensors from some others. */
#ifndef ELK_GRAPH_PASSES_SELECT_H
#define ELK_GRAPH_PASSES_SELECT_H

#include "format/tflite/model.h"

/* Gives one flag for each operator, in `memory`. */
elk_status elk_select_operators(const elk_subgraph *graph, const elk_tensor_names *inputs,
                                const elk_tensor_names *outputs, elk_region *memory,
                                bool **out_is_selected);

#endif
