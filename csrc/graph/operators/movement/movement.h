/* The operators that move elements without computing on them, and what they share. */
#ifndef ELK_GRAPH_OPERATORS_MOVEMENT_H
#define ELK_GRAPH_OPERATORS_MOVEMENT_H

#include "graph/operators/operands.h"

extern const elk_operator_definition elk_reshape_operator, elk_squeeze_operator,
    elk_densify_operator, elk_expand_dims_operator, elk_concatenation_operator, elk_pack_operator,
    elk_split_operator, elk_split_v_operator, elk_unpack_operator, elk_slice_operator,
    elk_strided_slice_operator, elk_reverse_operator, elk_pad_operator, elk_pad_v2_operator,
    elk_mirror_pad_operator, elk_transpose_operator, elk_space_to_depth_operator,
    elk_depth_to_space_operator, elk_space_to_batch_operator, elk_batch_to_space_operator,
    elk_tile_operator, elk_broadcast_to_operator, elk_fill_operator, elk_zeros_like_operator,
    elk_shape_operator, elk_rank_operator, elk_broadcast_args_operator, elk_range_operator,
    elk_gather_operator, elk_gather_nd_operator, elk_one_hot_operator;

static inline bool elk_same_quantization(const elk_tensor *a, const elk_tensor *b)
{
    return a->scale == b->scale && a->zero_point == b->zero_point;
}

#endif
