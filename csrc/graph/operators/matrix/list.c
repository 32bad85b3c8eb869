/* The list of convolutions and matrix products. */
#include "graph/operators/families.h"
#include "graph/operators/matrix/matrix.h"

const elk_operator_definition *const elk_matrix_operators[] = {
    &elk_conv_2d,
    &elk_depthwise_conv_2d,
    &elk_transpose_conv,
    &elk_mediapipe_transpose_conv,
    &elk_fully_connected,
    &elk_batch_matmul,
    &elk_conv_3d,
    &elk_conv_3d_transpose,
    NULL,
};
