/* The `prepare` of each arithmetic operator. One that serves several reads the step's code. */
#ifndef ELK_GRAPH_OPERATORS_ARITHMETIC_PREPARE_H
#define ELK_GRAPH_OPERATORS_ARITHMETIC_PREPARE_H

#include "graph/operator.h"

elk_status elk_prepare_add_n(elk_step *step);
elk_status elk_prepare_arg_extreme(elk_step *step);
elk_status elk_prepare_binary(elk_step *step);
elk_status elk_prepare_cast(elk_step *step);
elk_status elk_prepare_comparison(elk_step *step);
elk_status elk_prepare_cumsum(elk_step *step);
elk_status elk_prepare_dequantize(elk_step *step);
elk_status elk_prepare_l2_normalization(elk_step *step);
elk_status elk_prepare_local_response(elk_step *step);
elk_status elk_prepare_log_softmax(elk_step *step);
elk_status elk_prepare_lstm(elk_step *step);
elk_status elk_prepare_pool(elk_step *step);
elk_status elk_prepare_quantize(elk_step *step);
elk_status elk_prepare_reduction(elk_step *step);
elk_status elk_prepare_resize_bilinear(elk_step *step);
elk_status elk_prepare_resize_nearest(elk_step *step);
elk_status elk_prepare_select(elk_step *step);
elk_status elk_prepare_softmax(elk_step *step);
elk_status elk_prepare_unary(elk_step *step);

#endif
