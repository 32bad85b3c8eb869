/* A .tflite file as a validated description of its main subgraph. */
#ifndef ELK_FORMAT_TFLITE_MODEL_H
#define ELK_FORMAT_TFLITE_MODEL_H

#include "base/memory.h"
#include "format/flat/flatbuffer.h"
#include "format/tensor.h"
#include "format/tflite/builtins.h"

enum {
    ELK_MAX_MODEL_BYTES = INT32_MAX,
    ELK_MAX_TENSORS = 1 << 18,
    ELK_MAX_OPERATORS = 1 << 17,
    ELK_MAX_OPERANDS = 1 << 12, /* in one list of inputs, outputs or intermediates */
    ELK_MAX_NAME_BYTES = 1 << 16,
};

/* For a model that is wrong, and for one that needs what elkhorn lacks:
 * ELK_REQUIRE(stride > 0, "the stride is %d, and must be positive", stride); */
#define ELK_CHECK_(condition, status, ...)                                                         \
    do {                                                                                           \
        if (!(condition)) return elk_fail(status, __VA_ARGS__);                                    \
    } while (0)
#define ELK_REQUIRE(condition, ...) ELK_CHECK_(condition, ELK_INVALID_MODEL, __VA_ARGS__)
#define ELK_SUPPORT(condition, ...) ELK_CHECK_(condition, ELK_UNSUPPORTED, __VA_ARGS__)

/* The custom operator that holds a program for an Edge TPU. */
#define ELK_EDGETPU_OPERATOR "edgetpu-custom-op"

/* In place of a tensor's index, for an optional input that is left out. */
enum { ELK_NO_TENSOR = -1 };

typedef struct elk_operator {
    int32_t code;     /* ELK_OP_..., or a later one */
    const char *name; /* "CONV_2D", or a custom operator's own name; valid UTF-8, never NULL */

    /* Indices into the model's tensors. Only inputs may be ELK_NO_TENSOR. */
    const int32_t *inputs, *outputs, *intermediates;
    size_t input_count, output_count, intermediate_count;

    /* For elk_flatbuffer_table_at() on the model's bytes; 0 if there are none of the right kind. */
    size_t options_position;
    elk_bytes custom_options;
} elk_operator;

/* Every index is in range. Whether the operators make sense together is for graph/ to check. The
 * shapes of tensors that operators compute may be empty or stale. */
typedef struct elk_model {
    elk_bytes file;
    const elk_tensor *tensors;
    const elk_operator *operators;
    const int32_t *inputs, *outputs;
    size_t tensor_count, operator_count, input_count, output_count;
    elk_region memory;
} elk_model;

/* `data` may have any alignment, and must outlive the model unchanged. Weights are not copied if
 * they are aligned, so this is cheap. */
elk_status elk_model_parse(const void *data, size_t size, elk_model **out_model);
void elk_model_destroy(elk_model *model);

/* The index of the first tensor of this name, or ELK_NO_TENSOR. */
int32_t elk_model_find_tensor(const elk_model *model, const char *name);

/* Whether `op` is the custom operator `name`. A NULL name matches nothing. */
bool elk_operator_is_custom(const elk_operator *op, const char *name);

/* "CONV_2D", or NULL for a code that is not in ELK_BUILTINS. */
const char *elk_builtin_name(int32_t code);

#endif
