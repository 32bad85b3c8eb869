/* Sparse constants: reading their layout, and writing them out in full.
 *
 * The values are the leaves of a tree, in order. It has a level for each dimension, in any order,
 * and then one for each dimension that is cut into blocks. A level is dense, or lists the indices
 * that each node of the level above has. */
#ifndef ELK_FORMAT_TFLITE_SPARSITY_H
#define ELK_FORMAT_TFLITE_SPARSITY_H

#include "base/status.h"
#include "format/flat/flatbuffer.h"
#include "format/tensor.h"

/* Unsigned integers in the file. */
typedef struct elk_index_list {
    const uint8_t *data;
    size_t count, width;
} elk_index_list;

typedef struct elk_sparse_level {
    size_t size, stride; /* the stride counts elements of the dense tensor */
    bool is_compressed;
    elk_index_list starts, indices; /* node i's indices run from starts[i] to starts[i + 1] */
} elk_sparse_level;

typedef struct elk_sparsity {
    elk_bytes values;
    size_t level_count;
    elk_sparse_level levels[2 * ELK_MAX_RANK];
} elk_sparsity;

/* Fills in the levels from the schema's Sparsity table. False if they do not fit `shape`. */
bool elk_read_sparsity(elk_table table, const elk_shape *shape, elk_sparsity *out_sparsity);

/* `out_elements` has the tensor's bytes, all zero. Fails if the indices are damaged. */
elk_status elk_densify(const elk_tensor *tensor, void *out_elements);

#endif
