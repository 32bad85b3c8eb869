/* The builtin operators of the .tflite format, whether or not elkhorn implements them. */
#ifndef ELK_FORMAT_TFLITE_BUILTINS_H
#define ELK_FORMAT_TFLITE_BUILTINS_H

/* Marks a member of the BuiltinOptions2 union, which began when BuiltinOptions was full. */
enum { ELK_OPTIONS_2 = 256 };

/* X(name, code, the member of the BuiltinOptions union that it takes or 0) */
#define ELK_BUILTINS(X)                                                                            \
    X(ADD, 0, 11)                                                                                  \
    X(AVERAGE_POOL_2D, 1, 5)                                                                       \
    X(CONCATENATION, 2, 10)                                                                        \
    X(CONV_2D, 3, 1)                                                                               \
    X(DEPTHWISE_CONV_2D, 4, 2)                                                                     \
    X(DEPTH_TO_SPACE, 5, 94)                                                                       \
    X(DEQUANTIZE, 6, 38)                                                                           \
    X(EMBEDDING_LOOKUP, 7, 0)                                                                      \
    X(FLOOR, 8, 0)                                                                                 \
    X(FULLY_CONNECTED, 9, 8)                                                                       \
    X(HASHTABLE_LOOKUP, 10, 0)                                                                     \
    X(L2_NORMALIZATION, 11, 12)                                                                    \
    X(L2_POOL_2D, 12, 5)                                                                           \
    X(LOCAL_RESPONSE_NORMALIZATION, 13, 13)                                                        \
    X(LOGISTIC, 14, 0)                                                                             \
    X(LSH_PROJECTION, 15, 4)                                                                       \
    X(LSTM, 16, 14)                                                                                \
    X(MAX_POOL_2D, 17, 5)                                                                          \
    X(MUL, 18, 21)                                                                                 \
    X(RELU, 19, 0)                                                                                 \
    X(RELU_N1_TO_1, 20, 0)                                                                         \
    X(RELU6, 21, 0)                                                                                \
    X(RESHAPE, 22, 17)                                                                             \
    X(RESIZE_BILINEAR, 23, 15)                                                                     \
    X(RNN, 24, 7)                                                                                  \
    X(SOFTMAX, 25, 9)                                                                              \
    X(SPACE_TO_DEPTH, 26, 19)                                                                      \
    X(SVDF, 27, 6)                                                                                 \
    X(TANH, 28, 0)                                                                                 \
    X(CONCAT_EMBEDDINGS, 29, 3)                                                                    \
    X(SKIP_GRAM, 30, 18)                                                                           \
    X(CALL, 31, 16)                                                                                \
    X(CUSTOM, 32, 0)                                                                               \
    X(EMBEDDING_LOOKUP_SPARSE, 33, 20)                                                             \
    X(PAD, 34, 22)                                                                                 \
    X(UNIDIRECTIONAL_SEQUENCE_RNN, 35, 31)                                                         \
    X(GATHER, 36, 23)                                                                              \
    X(BATCH_TO_SPACE_ND, 37, 24)                                                                   \
    X(SPACE_TO_BATCH_ND, 38, 25)                                                                   \
    X(TRANSPOSE, 39, 26)                                                                           \
    X(MEAN, 40, 27)                                                                                \
    X(SUB, 41, 28)                                                                                 \
    X(DIV, 42, 29)                                                                                 \
    X(SQUEEZE, 43, 30)                                                                             \
    X(UNIDIRECTIONAL_SEQUENCE_LSTM, 44, 71)                                                        \
    X(STRIDED_SLICE, 45, 32)                                                                       \
    X(BIDIRECTIONAL_SEQUENCE_RNN, 46, 70)                                                          \
    X(EXP, 47, 33)                                                                                 \
    X(TOPK_V2, 48, 34)                                                                             \
    X(SPLIT, 49, 35)                                                                               \
    X(LOG_SOFTMAX, 50, 36)                                                                         \
    X(DELEGATE, 51, 0)                                                                             \
    X(BIDIRECTIONAL_SEQUENCE_LSTM, 52, 69)                                                         \
    X(CAST, 53, 37)                                                                                \
    X(PRELU, 54, 0)                                                                                \
    X(MAXIMUM, 55, 39)                                                                             \
    X(ARG_MAX, 56, 40)                                                                             \
    X(MINIMUM, 57, 39)                                                                             \
    X(LESS, 58, 41)                                                                                \
    X(NEG, 59, 42)                                                                                 \
    X(PADV2, 60, 43)                                                                               \
    X(GREATER, 61, 44)                                                                             \
    X(GREATER_EQUAL, 62, 45)                                                                       \
    X(LESS_EQUAL, 63, 46)                                                                          \
    X(SELECT, 64, 47)                                                                              \
    X(SLICE, 65, 48)                                                                               \
    X(SIN, 66, 0)                                                                                  \
    X(TRANSPOSE_CONV, 67, 49)                                                                      \
    X(SPARSE_TO_DENSE, 68, 50)                                                                     \
    X(TILE, 69, 51)                                                                                \
    X(EXPAND_DIMS, 70, 52)                                                                         \
    X(EQUAL, 71, 53)                                                                               \
    X(NOT_EQUAL, 72, 54)                                                                           \
    X(LOG, 73, 0)                                                                                  \
    X(SUM, 74, 27)                                                                                 \
    X(SQRT, 75, 0)                                                                                 \
    X(RSQRT, 76, 0)                                                                                \
    X(SHAPE, 77, 55)                                                                               \
    X(POW, 78, 56)                                                                                 \
    X(ARG_MIN, 79, 57)                                                                             \
    X(FAKE_QUANT, 80, 58)                                                                          \
    X(REDUCE_PROD, 81, 27)                                                                         \
    X(REDUCE_MAX, 82, 27)                                                                          \
    X(PACK, 83, 59)                                                                                \
    X(LOGICAL_OR, 84, 60)                                                                          \
    X(ONE_HOT, 85, 61)                                                                             \
    X(LOGICAL_AND, 86, 62)                                                                         \
    X(LOGICAL_NOT, 87, 63)                                                                         \
    X(UNPACK, 88, 64)                                                                              \
    X(REDUCE_MIN, 89, 27)                                                                          \
    X(FLOOR_DIV, 90, 65)                                                                           \
    X(REDUCE_ANY, 91, 27)                                                                          \
    X(SQUARE, 92, 66)                                                                              \
    X(ZEROS_LIKE, 93, 67)                                                                          \
    X(FILL, 94, 68)                                                                                \
    X(FLOOR_MOD, 95, 72)                                                                           \
    X(RANGE, 96, 73)                                                                               \
    X(RESIZE_NEAREST_NEIGHBOR, 97, 74)                                                             \
    X(LEAKY_RELU, 98, 75)                                                                          \
    X(SQUARED_DIFFERENCE, 99, 76)                                                                  \
    X(MIRROR_PAD, 100, 77)                                                                         \
    X(ABS, 101, 78)                                                                                \
    X(SPLIT_V, 102, 79)                                                                            \
    X(UNIQUE, 103, 80)                                                                             \
    X(CEIL, 104, 0)                                                                                \
    X(REVERSE_V2, 105, 81)                                                                         \
    X(ADD_N, 106, 82)                                                                              \
    X(GATHER_ND, 107, 83)                                                                          \
    X(COS, 108, 84)                                                                                \
    X(WHERE, 109, 85)                                                                              \
    X(RANK, 110, 86)                                                                               \
    X(ELU, 111, 0)                                                                                 \
    X(REVERSE_SEQUENCE, 112, 87)                                                                   \
    X(MATRIX_DIAG, 113, 88)                                                                        \
    X(QUANTIZE, 114, 89)                                                                           \
    X(MATRIX_SET_DIAG, 115, 90)                                                                    \
    X(ROUND, 116, 0)                                                                               \
    X(HARD_SWISH, 117, 91)                                                                         \
    X(IF, 118, 92)                                                                                 \
    X(WHILE, 119, 93)                                                                              \
    X(NON_MAX_SUPPRESSION_V4, 120, 95)                                                             \
    X(NON_MAX_SUPPRESSION_V5, 121, 96)                                                             \
    X(SCATTER_ND, 122, 97)                                                                         \
    X(SELECT_V2, 123, 98)                                                                          \
    X(DENSIFY, 124, 99)                                                                            \
    X(SEGMENT_SUM, 125, 100)                                                                       \
    X(BATCH_MATMUL, 126, 101)                                                                      \
    X(CUMSUM, 128, 102)                                                                            \
    X(CALL_ONCE, 129, 103)                                                                         \
    X(BROADCAST_TO, 130, 104)                                                                      \
    X(RFFT2D, 131, 105)                                                                            \
    X(CONV_3D, 132, 106)                                                                           \
    X(IMAG, 133, 0)                                                                                \
    X(REAL, 134, 0)                                                                                \
    X(COMPLEX_ABS, 135, 0)                                                                         \
    X(HASHTABLE, 136, 107)                                                                         \
    X(HASHTABLE_FIND, 137, 108)                                                                    \
    X(HASHTABLE_IMPORT, 138, 109)                                                                  \
    X(HASHTABLE_SIZE, 139, 110)                                                                    \
    X(REDUCE_ALL, 140, 27)                                                                         \
    X(CONV_3D_TRANSPOSE, 141, 106)                                                                 \
    X(VAR_HANDLE, 142, 111)                                                                        \
    X(READ_VARIABLE, 143, 112)                                                                     \
    X(ASSIGN_VARIABLE, 144, 113)                                                                   \
    X(BROADCAST_ARGS, 145, 0)                                                                      \
    X(RANDOM_STANDARD_NORMAL, 146, 114)                                                            \
    X(BUCKETIZE, 147, 115)                                                                         \
    X(RANDOM_UNIFORM, 148, 114)                                                                    \
    X(MULTINOMIAL, 149, 114)                                                                       \
    X(GELU, 150, 116)                                                                              \
    X(DYNAMIC_UPDATE_SLICE, 151, 117)                                                              \
    X(RELU_0_TO_1, 152, 0)                                                                         \
    X(UNSORTED_SEGMENT_PROD, 153, 118)                                                             \
    X(UNSORTED_SEGMENT_MAX, 154, 119)                                                              \
    X(UNSORTED_SEGMENT_SUM, 155, 121)                                                              \
    X(ATAN2, 156, 122)                                                                             \
    X(UNSORTED_SEGMENT_MIN, 157, 120)                                                              \
    X(SIGN, 158, 123)                                                                              \
    X(BITCAST, 159, 124)                                                                           \
    X(BITWISE_XOR, 160, 125)                                                                       \
    X(RIGHT_SHIFT, 161, 126)                                                                       \
    X(STABLEHLO_LOGISTIC, 162, 0)                                                                  \
    X(STABLEHLO_ADD, 163, 0)                                                                       \
    X(STABLEHLO_DIVIDE, 164, 0)                                                                    \
    X(STABLEHLO_MULTIPLY, 165, 0)                                                                  \
    X(STABLEHLO_MAXIMUM, 166, 0)                                                                   \
    X(STABLEHLO_RESHAPE, 167, 0)                                                                   \
    X(STABLEHLO_CLAMP, 168, 0)                                                                     \
    X(STABLEHLO_CONCATENATE, 169, ELK_OPTIONS_2 + 1)                                               \
    X(STABLEHLO_BROADCAST_IN_DIM, 170, ELK_OPTIONS_2 + 2)                                          \
    X(STABLEHLO_CONVOLUTION, 171, ELK_OPTIONS_2 + 4)                                               \
    X(STABLEHLO_SLICE, 172, ELK_OPTIONS_2 + 3)                                                     \
    X(STABLEHLO_CUSTOM_CALL, 173, ELK_OPTIONS_2 + 5)                                               \
    X(STABLEHLO_REDUCE, 174, ELK_OPTIONS_2 + 6)                                                    \
    X(STABLEHLO_ABS, 175, 0)                                                                       \
    X(STABLEHLO_AND, 176, 0)                                                                       \
    X(STABLEHLO_COSINE, 177, 0)                                                                    \
    X(STABLEHLO_EXPONENTIAL, 178, 0)                                                               \
    X(STABLEHLO_FLOOR, 179, 0)                                                                     \
    X(STABLEHLO_LOG, 180, 0)                                                                       \
    X(STABLEHLO_MINIMUM, 181, 0)                                                                   \
    X(STABLEHLO_NEGATE, 182, 0)                                                                    \
    X(STABLEHLO_OR, 183, 0)                                                                        \
    X(STABLEHLO_POWER, 184, 0)                                                                     \
    X(STABLEHLO_REMAINDER, 185, 0)                                                                 \
    X(STABLEHLO_RSQRT, 186, 0)                                                                     \
    X(STABLEHLO_SELECT, 187, 0)                                                                    \
    X(STABLEHLO_SUBTRACT, 188, 0)                                                                  \
    X(STABLEHLO_TANH, 189, 0)                                                                      \
    X(STABLEHLO_SCATTER, 190, ELK_OPTIONS_2 + 7)                                                   \
    X(STABLEHLO_COMPARE, 191, ELK_OPTIONS_2 + 8)                                                   \
    X(STABLEHLO_CONVERT, 192, 0)                                                                   \
    X(STABLEHLO_DYNAMIC_SLICE, 193, ELK_OPTIONS_2 + 9)                                             \
    X(STABLEHLO_DYNAMIC_UPDATE_SLICE, 194, 0)                                                      \
    X(STABLEHLO_PAD, 195, ELK_OPTIONS_2 + 10)                                                      \
    X(STABLEHLO_IOTA, 196, ELK_OPTIONS_2 + 11)                                                     \
    X(STABLEHLO_DOT_GENERAL, 197, ELK_OPTIONS_2 + 12)                                              \
    X(STABLEHLO_REDUCE_WINDOW, 198, ELK_OPTIONS_2 + 13)                                            \
    X(STABLEHLO_SORT, 199, ELK_OPTIONS_2 + 14)                                                     \
    X(STABLEHLO_WHILE, 200, ELK_OPTIONS_2 + 15)                                                    \
    X(STABLEHLO_GATHER, 201, ELK_OPTIONS_2 + 16)                                                   \
    X(STABLEHLO_TRANSPOSE, 202, ELK_OPTIONS_2 + 17)                                                \
    X(DILATE, 203, ELK_OPTIONS_2 + 18)                                                             \
    X(STABLEHLO_RNG_BIT_GENERATOR, 204, ELK_OPTIONS_2 + 19)                                        \
    X(REDUCE_WINDOW, 205, ELK_OPTIONS_2 + 20)                                                      \
    X(STABLEHLO_COMPOSITE, 206, ELK_OPTIONS_2 + 21)                                                \
    X(STABLEHLO_SHIFT_LEFT, 207, ELK_OPTIONS_2 + 22)                                               \
    X(STABLEHLO_CBRT, 208, 0)                                                                      \
    X(STABLEHLO_CASE, 209, ELK_OPTIONS_2 + 23)

#define ELK_BUILTIN_ENUMERATOR(name, code, options) ELK_OP_##name = (code),
enum { ELK_BUILTINS(ELK_BUILTIN_ENUMERATOR) };
#undef ELK_BUILTIN_ENUMERATOR

/* The schema's Padding and ActivationFunctionType, both stored as int8. */
enum { ELK_PADDING_SAME = 0, ELK_PADDING_VALID = 1 };
enum {
    ELK_ACTIVATION_NONE = 0,
    ELK_ACTIVATION_RELU = 1,
    ELK_ACTIVATION_RELU_N1_TO_1 = 2,
    ELK_ACTIVATION_RELU6 = 3,
    ELK_ACTIVATION_TANH = 4,
    ELK_ACTIVATION_SIGN_BIT = 5,
};

#endif
