/* The operators that find, scatter or combine elements by position, and what they share. */
#ifndef ELK_GRAPH_OPERATORS_INDEXING_H
#define ELK_GRAPH_OPERATORS_INDEXING_H

#include "graph/dynamic_step.h"
#include "graph/operators/operands.h"

extern const elk_operator_definition elk_dynamic_update_slice_operator, elk_where_operator,
    elk_unique_operator, elk_scatter_nd_operator, elk_sparse_to_dense_operator,
    elk_segment_sum_operator, elk_unsorted_segment_sum_operator, elk_unsorted_segment_prod_operator,
    elk_unsorted_segment_max_operator, elk_unsorted_segment_min_operator,
    elk_reverse_sequence_operator, elk_matrix_diag_operator, elk_matrix_set_diag_operator,
    elk_bitcast_operator, elk_dilate_operator, elk_stablehlo_pad_operator,
    elk_stablehlo_gather_operator, elk_stablehlo_scatter_operator, elk_reduce_window_operator,
    elk_stablehlo_reduce_window_operator;

/* For `create`. Fails unless input `other` and the output have the type of input `source`. */
elk_status elk_expect_one_type(const elk_step *step, size_t source, size_t other);

/* An option that is a list of exactly `count` int64 values, which must fit 32 bits. If the list is
 * absent or empty, each is `fallback`. */
elk_status elk_option_list(const elk_step *step, int option, const char *name, int count,
                           int32_t fallback, int32_t *out_values);

/* For `perform`: as elk_array_allocate(), for a shape that may be too large. */
elk_status elk_allocate_result(elk_dynamic_step *step, elk_array *array, elk_dtype dtype,
                               const elk_shape *shape);

#endif
