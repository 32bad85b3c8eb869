/* The operators that combine values along axes or within windows. */
#ifndef ELK_GRAPH_OPERATORS_REDUCE_H
#define ELK_GRAPH_OPERATORS_REDUCE_H

#include "graph/operators/operands.h"

extern const elk_operator_definition elk_mean_operator, elk_sum_operator, elk_reduce_max_operator,
    elk_reduce_min_operator, elk_reduce_prod_operator, elk_reduce_all_operator,
    elk_reduce_any_operator, elk_cumsum_operator, elk_arg_max_operator, elk_arg_min_operator,
    elk_average_pool_2d_operator, elk_max_pool_2d_operator, elk_l2_pool_2d_operator,
    elk_l2_normalization_operator, elk_local_response_normalization_operator,
    elk_log_softmax_operator, elk_softmax_operator, elk_top_k_operator;

#endif
