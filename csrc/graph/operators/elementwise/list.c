/* The list of element-wise operators. */
#include "graph/operators/elementwise/elementwise.h"
#include "graph/operators/elementwise/mapping.h"
#include "graph/operators/families.h"

#define FLOAT32 ELK_TYPE(ELK_FLOAT32)
#define FLOAT64 ELK_TYPE(ELK_FLOAT64)
#define FLOAT (FLOAT32 | ELK_TYPES_HALF)
#define BOOLEAN ELK_TYPE(ELK_BOOL)
#define INT32 ELK_TYPE(ELK_INT32)
#define FLOAT_OR_8_BIT (FLOAT | ELK_TYPES_8_BIT)
#define FLOAT_OR_QUANTIZED (FLOAT | ELK_TYPES_QUANTIZED)
#define NUMBER (ELK_TYPES_NUMBER | ELK_TYPES_HALF)

/* What follows the number of inputs is the set of types, and then any other fields. */
#define OPERATOR(name, create_function, reshape_function, inputs, ...)                             \
    &(const elk_operator_definition){.code = ELK_OP_##name,                                        \
                                     .create = (create_function),                                  \
                                     .reshape = (reshape_function),                                \
                                     .min_inputs = (inputs),                                       \
                                     .accepts_empty = true,                                        \
                                     .types = __VA_ARGS__}
#define ELEMENTWISE(...) OPERATOR(__VA_ARGS__, .is_elementwise = true)
#define MAPPING(name, create, ...) ELEMENTWISE(name, create, elk_reshape_mapping, __VA_ARGS__)
#define UNARY(name, ...) MAPPING(name, elk_create_unary, 1, __VA_ARGS__)
#define BINARY(name, ...) MAPPING(name, elk_create_binary, 2, __VA_ARGS__)
#define STABLEHLO(name, types) BINARY(STABLEHLO_##name, (types) | BOOLEAN, .note = "ignores scales")
#define COMPARISON(name)                                                                           \
    MAPPING(name, elk_create_comparison, 2, NUMBER, .note = "ignores the scales of int16")
#define EQUALITY(name)                                                                             \
    ELEMENTWISE(name, elk_create_equality, elk_reshape_equality, 2,                                \
                NUMBER | BOOLEAN | ELK_TYPE(ELK_STRING))

const elk_operator_definition *const elk_elementwise_operators[] = {
    BINARY(ADD, NUMBER),
    BINARY(SUB, NUMBER),
    BINARY(MUL, NUMBER | ELK_TYPE(ELK_UINT32) | ELK_TYPE(ELK_COMPLEX64),
           .note = "quantized int16 may give 8 bits"),
    BINARY(DIV, NUMBER, .note = "an integer divisor of zero fails the request"),
    BINARY(FLOOR_DIV, NUMBER, .note = "ignores scales"),
    BINARY(FLOOR_MOD, NUMBER, .note = "ignores scales"),
    BINARY(MAXIMUM, NUMBER, .note = "ignores scales"),
    BINARY(MINIMUM, NUMBER, .note = "ignores scales"),
    BINARY(POW, FLOAT | INT32),
    BINARY(ATAN2, FLOAT | FLOAT64),
    BINARY(PRELU, FLOAT_OR_QUANTIZED, .note = "int16 may have 8-bit slopes"),
    BINARY(SQUARED_DIFFERENCE, FLOAT_OR_8_BIT | INT32),
    BINARY(LOGICAL_AND, BOOLEAN),
    BINARY(LOGICAL_OR, BOOLEAN),
    BINARY(BITWISE_XOR, ELK_TYPES_INTEGER),
    BINARY(RIGHT_SHIFT, ELK_TYPES_INTEGER & ~ELK_TYPE(ELK_UINT64),
           .note = "the shift is clamped to the type's bits"),
    BINARY(STABLEHLO_SHIFT_LEFT, ELK_TYPES_INTEGER, .note = "a shift out of range gives 0"),
    STABLEHLO(AND, ELK_TYPES_INTEGER),
    STABLEHLO(ADD, ELK_TYPES_INTEGER | ELK_TYPES_REAL),
    STABLEHLO(MULTIPLY, ELK_TYPES_INTEGER | ELK_TYPES_REAL),
    STABLEHLO(MAXIMUM, ELK_TYPES_INTEGER | ELK_TYPES_REAL),
    STABLEHLO(MINIMUM, ELK_TYPES_INTEGER | ELK_TYPES_REAL),

    UNARY(ABS, NUMBER),
    UNARY(CEIL, FLOAT),
    UNARY(COS, FLOAT),
    UNARY(ELU, FLOAT_OR_8_BIT),
    UNARY(EXP, FLOAT_OR_QUANTIZED),
    UNARY(FLOOR, FLOAT),
    UNARY(GELU, FLOAT_OR_QUANTIZED),
    UNARY(HARD_SWISH, FLOAT_OR_8_BIT),
    UNARY(LEAKY_RELU, FLOAT_OR_QUANTIZED),
    UNARY(LOG, FLOAT_OR_QUANTIZED),
    UNARY(LOGICAL_NOT, BOOLEAN),
    UNARY(LOGISTIC, FLOAT_OR_QUANTIZED),
    UNARY(NEG, NUMBER),
    UNARY(RELU, FLOAT_OR_QUANTIZED),
    UNARY(RELU6, FLOAT_OR_QUANTIZED),
    UNARY(RELU_0_TO_1, FLOAT_OR_QUANTIZED),
    UNARY(RELU_N1_TO_1, FLOAT_OR_QUANTIZED),
    UNARY(ROUND, FLOAT),
    UNARY(RSQRT, FLOAT_OR_QUANTIZED, .note = "a negative quantized value counts as zero"),
    UNARY(SIGN, FLOAT | FLOAT64 | INT32),
    UNARY(SIN, FLOAT),
    UNARY(SQRT, FLOAT_OR_QUANTIZED, .note = "a negative quantized value gives the lowest"),
    UNARY(SQUARE, FLOAT),
    UNARY(TANH, FLOAT_OR_QUANTIZED),

    MAPPING(CAST, elk_create_cast, 1, ELK_TYPES_CONVERTIBLE,
            .note = "to any of these; reals saturate"),
    ELEMENTWISE(DEQUANTIZE, elk_create_dequantize, elk_reshape_dequantize, 1,
                ELK_TYPES_QUANTIZED | ELK_TYPES_HALF, .narrow_inputs = 1, .blockwise_inputs = 1,
                .note = "scales by channel or by block too; integers may give float16"),
    ELEMENTWISE(QUANTIZE, elk_create_quantize, elk_reshape_quantize, 1, FLOAT_OR_QUANTIZED | INT32,
                .note = "per-channel scales too, from reals"),
    MAPPING(FAKE_QUANT, elk_create_fake_quant, 1, FLOAT32, .note = "no narrow_range"),
    MAPPING(BUCKETIZE, elk_create_bucketize, 1, FLOAT32 | FLOAT64 | ELK_TYPES_INDEX),
    OPERATOR(CUSTOM, elk_create_numeric_verify, elk_reshape_numeric_verify, 2,
             ELK_TYPES_QUANTIZED | ELK_TYPE(ELK_FLOAT16), .custom_name = "NumericVerify",
             .note = "gives the differences, and logs no statistics"),

    EQUALITY(EQUAL),
    EQUALITY(NOT_EQUAL),
    COMPARISON(LESS),
    COMPARISON(LESS_EQUAL),
    COMPARISON(GREATER),
    COMPARISON(GREATER_EQUAL),
    OPERATOR(SELECT, elk_create_select, elk_reshape_select, 3, ELK_TYPES_ALL, .typed_input = 1),
    MAPPING(SELECT_V2, elk_create_select, 3, ELK_TYPES_ALL, .typed_input = 1),

    OPERATOR(ADD_N, elk_create_add_n, elk_reshape_add_n, 2, FLOAT32 | INT32,
             .max_inputs = ELK_MAX_OPERANDS),
    NULL,
};
