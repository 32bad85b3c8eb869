/* Shapes and tensors, as a model describes them. */
#ifndef ELK_FORMAT_TENSOR_H
#define ELK_FORMAT_TENSOR_H

#include "elkhorn/types.h"

enum {
    /* This many bytes can be read after the end of a tensor's data. Their values mean nothing. */
    ELK_TENSOR_SLACK = 64,
};

typedef struct elk_shape {
    int32_t rank;
    int32_t dims[ELK_MAX_RANK];
} elk_shape;

/* A number for each block of a tensor. The sum of a block's coordinates times `strides` is its
 * index; a stride is 0 where all blocks along the axis have the same number. */
typedef struct elk_block_table {
    const void *data; /* NULL stands for zeros */
    elk_dtype dtype;  /* float32, float16, bfloat16, int8, int16 or int32 */
    size_t count, strides[ELK_MAX_RANK];
} elk_block_table;

/* real = scale * (value - zero_point), with one pair for each block of a tensor of this shape. */
typedef struct elk_blocks {
    elk_shape shape;
    size_t sizes[ELK_MAX_RANK]; /* at least 1; the last block along an axis may be shorter */
    elk_block_table scales, zero_points;
    bool has_block_shape; /* the file states every size, and not only that of the last axis */
} elk_blocks;

typedef struct elk_tensor {
    const char *name; /* valid UTF-8; never NULL */
    elk_dtype dtype;
    elk_shape shape;
    uint8_t open_axes;   /* bit i: the file's shape signature leaves dimension i open */
    size_t count, bytes; /* of elements, and of all of them */

    /* real = scale * (value - zero_point); both 0 if not quantized. The scale may be any float,
     * even NaN. The zero points of an 8-bit or 16-bit tensor are values of its type. */
    float scale;
    int32_t zero_point;

    /* The same in full: no entries, one, or one for each index along `quantized_dimension`. */
    size_t scale_count;
    const float *scales;
    const int32_t *zero_points;
    int32_t quantized_dimension;

    const elk_blocks *blocks; /* NULL, or block-wise quantization in place of all that */

    const void *data; /* a constant's elements, aligned for their type and with slack; else NULL */

    /* 0, or 4 or 2 for int4, uint4 and int2, which are held as int8 or uint8. */
    uint8_t narrow_bits;

    /* For a constant of such a type, in place of `data`: its values as the file packs them, with
     * the first in the lowest bits of a byte. It has slack. */
    const uint8_t *narrow_data;

    /* For a constant that is stored sparse, in place of `data`. A module writes it out in full. */
    const struct elk_sparsity *sparsity;

    /* Above 0 for a constant that does not depend on the inputs' shapes. Two constants of one
     * module with the same id have the same bytes. */
    uint32_t constant_id;

    bool is_variable; /* keeps its value from one run to the next; never a constant */

    bool is_resource; /* the handle of a resource variable, held as an int32 scalar */

    /* NULL, or why the rest is not to be trusted, such as "has the type variant". */
    const char *unsupported;
} elk_tensor;

/* For a dimension that was computed in 64 bits: one that does not fit stays negative or too big. */
static inline int32_t elk_dimension(int64_t size)
{
    return size < 0 ? -1 : size > INT32_MAX ? INT32_MAX : (int32_t)size;
}

/* The product of the dimensions from `first` up to but not including `end`. */
static inline size_t elk_shape_product(const elk_shape *shape, int first, int end)
{
    size_t product = 1;
    for (int axis = first; axis < end; axis++) product *= (size_t)shape->dims[axis];
    return product;
}

bool elk_shape_equal(const elk_shape *a, const elk_shape *b);

/* For messages: elk_shape_text(&shape).text is "(1, 224, 224, 3)" until the statement ends. */
typedef struct elk_shape_string {
    char text[ELK_MAX_RANK * sizeof "-2147483648, "];
} elk_shape_string;
elk_shape_string elk_shape_text(const elk_shape *shape);

/* Sets the shape, count and bytes. False, with no change, for a negative or too large shape. */
bool elk_tensor_set_shape(elk_tensor *tensor, const elk_shape *shape);

/* Writes `count` values of `narrow_data`, from number `first`, with a byte for each. */
void elk_tensor_unpack(const elk_tensor *tensor, size_t first, size_t count, void *out_values);

#endif
