/* The list of operators that find, scatter or combine elements by position. */
#include "graph/operators/families.h"
#include "graph/operators/indexing/indexing.h"

const elk_operator_definition *const elk_indexing_operators[] = {
    &elk_dynamic_update_slice_operator,
    &elk_where_operator,
    &elk_unique_operator,
    &elk_scatter_nd_operator,
    &elk_sparse_to_dense_operator,
    &elk_segment_sum_operator,
    &elk_unsorted_segment_sum_operator,
    &elk_unsorted_segment_prod_operator,
    &elk_unsorted_segment_max_operator,
    &elk_unsorted_segment_min_operator,
    &elk_reverse_sequence_operator,
    &elk_matrix_diag_operator,
    &elk_matrix_set_diag_operator,
    &elk_bitcast_operator,
    &elk_dilate_operator,
    &elk_stablehlo_pad_operator,
    &elk_stablehlo_gather_operator,
    &elk_stablehlo_scatter_operator,
    &elk_reduce_window_operator,
    &elk_stablehlo_reduce_window_operator,
    NULL,
};
