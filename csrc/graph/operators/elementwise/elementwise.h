/* The entry points of the element-wise operators. One that serves several reads the step's code. */
#ifndef ELK_GRAPH_OPERATORS_ELEMENTWISE_H
#define ELK_GRAPH_OPERATORS_ELEMENTWISE_H

#include "graph/operator.h"

elk_status elk_create_add_n(elk_step *step);
elk_status elk_create_binary(elk_step *step);
elk_status elk_create_bucketize(elk_step *step);
elk_status elk_create_cast(elk_step *step);
elk_status elk_create_comparison(elk_step *step);
elk_status elk_create_dequantize(elk_step *step);
elk_status elk_create_equality(elk_step *step);
elk_status elk_create_fake_quant(elk_step *step);
elk_status elk_create_numeric_verify(elk_step *step);
elk_status elk_create_quantize(elk_step *step);
elk_status elk_create_select(elk_step *step);
elk_status elk_create_unary(elk_step *step);

/* The others have elk_reshape_mapping(). */
elk_status elk_reshape_add_n(elk_step *step);
elk_status elk_reshape_dequantize(elk_step *step);
elk_status elk_reshape_equality(elk_step *step);
elk_status elk_reshape_numeric_verify(elk_step *step);
elk_status elk_reshape_quantize(elk_step *step);
elk_status elk_reshape_select(elk_step *step);

#endif
