/* Runs an element-wise operator in dense blocks, so that it need not know of broadcasting, threads,
 * output tables or output strides. */
#ifndef ELK_GRAPH_OPERATORS_ELEMENTWISE_MAPPING_H
#define ELK_GRAPH_OPERATORS_ELEMENTWISE_MAPPING_H

#include "graph/operators/elementwise/elements.h"
#include "graph/operators/operands.h"

enum { ELK_MAX_MAPPED_INPUTS = 3 };

/* The most of one operand that a block has, so that all stay in the first-level cache. */
enum { ELK_BLOCK_BYTES = 4096 };

/* Room for a block's operand in another type, no wider than its widest, and for its slack. */
typedef union elk_block_buffer {
    _Alignas(ELK_ALIGNMENT) uint8_t bytes[ELK_BLOCK_BYTES + ELK_TENSOR_SLACK];
    int16_t words[ELK_BLOCK_BYTES / sizeof(int16_t)];
    float floats[ELK_BLOCK_BYTES / sizeof(float)];
} elk_block_buffer;

/* `count` elements of each input, followed by slack. The output may be an input of its size. */
typedef struct elk_block {
    const void *parameters;
    const elk_elementwise_kernels *kernels;
    elk_dtype input_type, output_type; /* of the last input, and of the output */
    const void *inputs[ELK_MAX_MAPPED_INPUTS];
    void *output;
    size_t count;
} elk_block;

/* Returns NULL, or a constant string that says what is wrong with the inputs' values. */
typedef const char *(*elk_block_function)(const elk_block *block);

/* Ends `create` for an operator whose one output has type `dtype`. The blocks' parameters are a
 * copy of these bytes. */
elk_status elk_map(elk_step *step, elk_dtype dtype, elk_block_function function,
                   const void *parameters, size_t size);

/* The same for a `function` that takes float32 in place of float16 and bfloat16. Operands of those
 * types are converted around it. */
elk_status elk_map_as_floats(elk_step *step, elk_dtype dtype, elk_block_function function,
                             const void *parameters, size_t size);

/* What one value of an 8-bit or 16-bit input becomes. The output's type saturates it. */
typedef int64_t (*elk_value_function)(const void *context, int32_t value);

/* As elk_map() for an operator with one such input, by calling `function` now on every possible
 * value. Operators share the table if they have the same code, types, scales, zero points and
 * `option`. */
elk_status elk_map_by_table(elk_step *step, uint32_t option, elk_value_function function,
                            const void *context);

/* The `reshape` that follows any of them. The output has the broadcast shape of the inputs. */
elk_status elk_reshape_mapping(elk_step *step);

/* The same, as if the inputs had these shapes, with as many elements as their own. */
elk_status elk_reshape_mapping_as(elk_step *step, const elk_shape *shapes);

#endif
