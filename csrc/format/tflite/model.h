/* A .tflite file, parsed and validated: its subgraphs, signatures and metadata. */
#ifndef ELK_FORMAT_TFLITE_MODEL_H
#define ELK_FORMAT_TFLITE_MODEL_H

#include "base/memory.h"
#include "format/flat/flatbuffer.h"
#include "format/tensor.h"
#include "format/tflite/builtins.h"

enum {
    ELK_MAX_MODEL_BYTES = INT32_MAX,
    ELK_MAX_SUBGRAPHS = 1 << 14,
    ELK_MAX_SIGNATURES = 1 << 8,
    ELK_MAX_BUFFERS = 1 << 19,
    ELK_MAX_TENSORS = 1 << 18, /* these two count all subgraphs together */
    ELK_MAX_OPERATORS = 1 << 17,
    ELK_MAX_OPERANDS = 1 << 12, /* in one list of inputs, outputs or intermediates */
    ELK_MAX_NAME_BYTES = 1 << 16,
};

/* A constant of the file has an id below this. */
enum { ELK_FILE_CONSTANT_IDS = 32 * ELK_MAX_BUFFERS };

/* `decoding` is 0 for the buffer's own bytes, and the schema's type where that changes them. */
static inline uint32_t elk_buffer_constant_id(uint32_t buffer, uint8_t decoding)
{
    return (uint32_t)decoding * ELK_MAX_BUFFERS + buffer;
}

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

    int32_t subgraph, number; /* where it is in the file, for messages */

    /* Indices into the subgraph's tensors. Only inputs may be ELK_NO_TENSOR. */
    const int32_t *inputs, *outputs, *intermediates;
    size_t input_count, output_count, intermediate_count;

    /* For elk_flatbuffer_table_at() on the model's bytes; 0 if there are none of the right kind. */
    size_t options_position;
    elk_bytes custom_options;
} elk_operator;

/* Every index is in range. Whether the operators make sense together is for graph/ to check. The
 * shapes of tensors that operators compute may be empty or stale. */
typedef struct elk_subgraph {
    const elk_tensor *tensors;
    const elk_operator *operators;
    const int32_t *inputs, *outputs;
    size_t tensor_count, operator_count, input_count, output_count;
} elk_subgraph;

/* One side of a signature: names for some of a subgraph's tensors. */
typedef struct elk_tensor_names {
    const char *const *names;
    const int32_t *tensors;
    size_t count;
} elk_tensor_names;

/* TFLite's SignatureDef: a name for a subgraph, and for its inputs and outputs. */
typedef struct elk_signature_def {
    const char *key;
    int32_t subgraph;
    elk_tensor_names inputs, outputs;
} elk_signature_def;

/* Bytes that a tool has stored under a name, such as "TFLITE_METADATA". */
typedef struct elk_metadata {
    const char *name;
    elk_bytes bytes;
} elk_metadata;

typedef struct elk_model {
    elk_bytes file;
    const elk_subgraph *subgraphs; /* at least one; the first is the main graph */
    const elk_signature_def *signatures;
    const elk_metadata *metadata;
    size_t subgraph_count, signature_count, metadata_count;
    elk_region memory;
} elk_model;

/* `data` may have any alignment, and must outlive the model unchanged. Weights are not copied if
 * they are aligned, so this is cheap. Composites are inlined: see composites.h. */
elk_status elk_model_parse(const void *data, size_t size, elk_model **out_model);

/* The same, with only the file's own tensors and operators in each subgraph. */
elk_status elk_model_parse_as_stored(const void *data, size_t size, elk_model **out_model);

void elk_model_destroy(elk_model *model);

/* The index of the first tensor of this name, or ELK_NO_TENSOR. */
int32_t elk_subgraph_find_tensor(const elk_subgraph *subgraph, const char *name);

static inline bool elk_lists_tensor(const int32_t *tensors, size_t count, int32_t tensor)
{
    for (size_t i = 0; i < count; i++)
        if (tensors[i] == tensor) return true;
    return false;
}

/* Whether `op` is the custom operator `name`. A NULL name matches nothing. */
bool elk_operator_is_custom(const elk_operator *op, const char *name);

/* Whether it has an ELK_EDGETPU_OPERATOR. */
bool elk_subgraph_is_compiled(const elk_subgraph *subgraph);

/* "CONV_2D", or NULL for a code that is not in ELK_BUILTINS. */
const char *elk_builtin_name(int32_t code);

#endif
