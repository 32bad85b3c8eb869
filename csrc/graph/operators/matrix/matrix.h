/* The convolutions and matrix products. */
#ifndef ELK_GRAPH_OPERATORS_MATRIX_H
#define ELK_GRAPH_OPERATORS_MATRIX_H

#include "graph/operator.h"

#define ELK_TYPES_LINEAR                                                                           \
    (ELK_TYPES_8_BIT | ELK_TYPE(ELK_INT16) | ELK_TYPE(ELK_FLOAT16) | ELK_TYPE(ELK_FLOAT32))

extern const elk_operator_definition elk_conv_2d, elk_depthwise_conv_2d, elk_transpose_conv,
    elk_mediapipe_transpose_conv, elk_fully_connected, elk_batch_matmul;

extern const elk_operator_definition elk_conv_3d, elk_conv_3d_transpose;

#endif
