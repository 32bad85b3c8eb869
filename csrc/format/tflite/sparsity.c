/* TFLite's sparse tensors, which generalise compressed sparse rows to blocks and to any rank. */
#include "format/tflite/sparsity.h"

#include <string.h>

enum { SPARSITY_ORDER = 0, SPARSITY_BLOCK_MAP = 1, SPARSITY_LEVELS = 2 };
enum { LEVEL_FORMAT = 0, LEVEL_DENSE_SIZE = 1, LEVEL_STARTS = 2, LEVEL_INDICES = 4 };
enum { FORMAT_DENSE = 0, FORMAT_COMPRESSED = 1 };

/* `field` is a union of lists of int32, uint16 and uint8. */
static elk_index_list read_list(elk_table level, int field)
{
    static const size_t widths[] = {0, 4, 2, 1};
    const uint8_t kind = elk_table_uint8(level, field, 0);
    if (kind == 0 || kind >= ELK_COUNT_OF(widths)) return (elk_index_list){0};
    const elk_vector list = elk_table_vector(elk_table_child(level, field + 1), 0, widths[kind]);
    if (list.count == 0) return (elk_index_list){0};
    return (elk_index_list){list.reader->data + list.position, list.count, widths[kind]};
}

/* `axes` has the sizes and strides of the dimensions, and gets those of the blocks after them. */
static bool cut_into_blocks(elk_table table, size_t rank, elk_sparse_level *axes)
{
    const elk_vector order = elk_table_vector(table, SPARSITY_ORDER, sizeof(int32_t));
    const elk_vector blocks = elk_table_vector(table, SPARSITY_BLOCK_MAP, sizeof(int32_t));
    const elk_vector levels = elk_table_vector(table, SPARSITY_LEVELS, ELK_REFERENCE_BYTES);
    for (size_t i = 0; i < order.count; i++) {
        const size_t axis = (size_t)elk_vector_integer(order, i);
        if (axis < rank) continue;
        const size_t cut = (size_t)elk_vector_integer(blocks, axis - rank);
        const int32_t size = elk_table_int32(elk_vector_table(levels, i), LEVEL_DENSE_SIZE, 0);
        if (cut >= rank || size <= 0 || axes[cut].size % (size_t)size) return false;
        axes[axis] = (elk_sparse_level){.size = (size_t)size, .stride = axes[cut].stride};
        axes[cut].size /= (size_t)size;
        axes[cut].stride *= (size_t)size;
    }
    return true;
}

static bool is_permutation(elk_vector order)
{
    uint32_t seen = 0;
    for (size_t i = 0; i < order.count; i++) {
        const uint64_t axis = (uint64_t)elk_vector_integer(order, i);
        if (axis >= order.count || seen >> axis & 1) return false;
        seen |= 1U << axis;
    }
    return true;
}

bool elk_read_sparsity(elk_table table, const elk_shape *shape, elk_sparsity *out_sparsity)
{
    const size_t rank = (size_t)shape->rank;
    const elk_vector order = elk_table_vector(table, SPARSITY_ORDER, sizeof(int32_t));
    const elk_vector levels = elk_table_vector(table, SPARSITY_LEVELS, ELK_REFERENCE_BYTES);
    const size_t block_count = elk_table_vector(table, SPARSITY_BLOCK_MAP, sizeof(int32_t)).count;
    if (block_count > rank || order.count != rank + block_count || levels.count != order.count ||
        !is_permutation(order))
        return false;
    elk_sparse_level axes[2 * ELK_MAX_RANK] = {0};
    for (size_t i = 0; i < rank; i++)
        axes[i] = (elk_sparse_level){.size = (size_t)shape->dims[i],
                                     .stride = elk_shape_product(shape, (int)i + 1, shape->rank)};
    if (!cut_into_blocks(table, rank, axes)) return false;

    out_sparsity->level_count = levels.count;
    for (size_t i = 0; i < levels.count; i++) {
        const elk_table stated = elk_vector_table(levels, i);
        const uint8_t format = elk_table_uint8(stated, LEVEL_FORMAT, FORMAT_DENSE);
        elk_sparse_level *level = &out_sparsity->levels[i];
        *level = axes[elk_vector_integer(order, i)];
        level->is_compressed = format == FORMAT_COMPRESSED;
        level->starts = read_list(stated, LEVEL_STARTS);
        level->indices = read_list(stated, LEVEL_INDICES);
        const size_t dense_size = (size_t)elk_table_int32(stated, LEVEL_DENSE_SIZE, 0);
        if (!level->is_compressed && (format != FORMAT_DENSE || dense_size != level->size))
            return false;
    }
    return true;
}

static size_t index_at(const elk_index_list *list, size_t position)
{
    uint32_t value = 0;
    memcpy(&value, list->data + position * list->width, list->width);
    return value;
}

typedef struct expansion {
    const elk_sparsity *sparsity;
    elk_tensor stored; /* the type of the values, and their `narrow_data` if they are packed */
    size_t element_bytes, values_read;
    uint8_t *elements;
} expansion;

static bool copy_next_value(expansion *e, size_t offset)
{
    const size_t size = e->element_bytes, index = e->values_read++;
    const elk_bytes values = e->sparsity->values;
    if (e->stored.narrow_bits) {
        if (index / (8 / e->stored.narrow_bits) >= values.size) return false;
        elk_tensor_unpack(&e->stored, index, 1, e->elements + offset);
        return true;
    }
    if (values.size - index * size < size) return false;
    memcpy(e->elements + offset * size, values.data + index * size, size);
    return true;
}

/* A node has no more children than its level's size, so the work is bounded by the dense size. */
static bool expand(expansion *e, size_t depth, size_t node, size_t offset)
{
    if (depth == e->sparsity->level_count) return copy_next_value(e, offset);
    const elk_sparse_level *level = &e->sparsity->levels[depth];
    size_t first = node * level->size, end = first + level->size;
    if (level->is_compressed) {
        if (node + 1 >= level->starts.count) return false;
        first = index_at(&level->starts, node);
        end = index_at(&level->starts, node + 1);
        if (end < first || end > level->indices.count || end - first > level->size) return false;
    }
    for (size_t child = first; child < end; child++) {
        const size_t index =
            level->is_compressed ? index_at(&level->indices, child) : child - first;
        if (index >= level->size || !expand(e, depth + 1, child, offset + index * level->stride))
            return false;
    }
    return true;
}

elk_status elk_densify(const elk_tensor *tensor, void *out_elements)
{
    expansion e = {tensor->sparsity, *tensor, elk_dtype_size(tensor->dtype), 0, out_elements};
    e.stored.narrow_data = tensor->sparsity->values.data;
    if (tensor->count == 0 || expand(&e, 0, 0, 0)) return ELK_OK;
    return elk_fail(ELK_INVALID_MODEL, "sparse tensor '%s' has damaged indices, or too few values",
                    tensor->name);
}
