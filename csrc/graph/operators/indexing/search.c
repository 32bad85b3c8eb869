/* WHERE and UNIQUE, whose results are as long as what they find in their input. */
#include "graph/operators/indexing/indexing.h"
#include "graph/operators/numbers.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Both operators look only at an element's bits, so each has a loop for each size of element. */
#define WITH_CONSTANT_SIZE(size, function, ...)                                                    \
    ((size) == 1   ? function(1, __VA_ARGS__)                                                      \
     : (size) == 2 ? function(2, __VA_ARGS__)                                                      \
     : (size) == 4 ? function(4, __VA_ARGS__)                                                      \
                   : function(8, __VA_ARGS__))

enum { FLOAT_MAGNITUDE = INT32_MAX, FLOAT_INFINITY = 0x7f800000 };

ALWAYS_INLINE uint64_t bits_at(size_t size, const void *data, size_t index)
{
    return size == 1   ? ((const uint8_t *)data)[index]
           : size == 2 ? ((const uint16_t *)data)[index]
           : size == 4 ? ((const uint32_t *)data)[index]
                       : ((const uint64_t *)data)[index];
}

/* A float's sign does not count, since -0.0 is false. */
ALWAYS_INLINE bool is_true(size_t size, const void *data, size_t index, uint32_t word_mask)
{
    const uint64_t bits = bits_at(size, data, index);
    return size == sizeof word_mask ? ((uint32_t)bits & word_mask) != 0 : bits != 0;
}

ALWAYS_INLINE uint32_t count_true(size_t size, const void *data, size_t length, uint32_t word_mask)
{
    uint32_t count = 0;
    for (size_t i = 0; i < length; i++) count += is_true(size, data, i, word_mask);
    return count;
}

/* Writes the position of each true element, `stride` apart, with no branch on the values. Returns
 * how many there were: `count`, unless the caller's buffer has changed since they were counted. */
ALWAYS_INLINE size_t list_true(size_t size, const void *data, size_t length, uint32_t word_mask,
                               size_t count, size_t stride, int64_t *positions)
{
    size_t found = 0;
    for (size_t i = 0; i < length && found < count; i++) {
        positions[found * stride] = (int64_t)i;
        found += is_true(size, data, i, word_mask);
    }
    return found;
}

/* Replaces the position that starts each row by its index along each axis. */
static void unravel(const elk_shape *shape, int64_t *rows, size_t count)
{
    for (int64_t *row = rows; row < rows + count * (size_t)shape->rank; row += shape->rank) {
        uint32_t rest = (uint32_t)row[0];
        for (int axis = shape->rank - 1; axis > 0; axis--) {
            row[axis] = rest % (uint32_t)shape->dims[axis];
            rest /= (uint32_t)shape->dims[axis];
        }
        row[0] = rest;
    }
}

/* Keeps the first `length` indices of the first axis. */
static void shorten(elk_array *array, size_t length)
{
    array->shape.dims[0] = (int32_t)length;
    array->bytes =
        elk_shape_product(&array->shape, 0, array->shape.rank) * elk_dtype_size(array->dtype);
}

static elk_status create_where(elk_step *step)
{
    return elk_expect_output(step, 0, ELK_INT64);
}

static elk_status perform_where(elk_dynamic_step *step)
{
    const elk_array *condition = &step->inputs[0];
    const int32_t rank = condition->shape.rank;
    const size_t size = elk_dtype_size(condition->dtype), length = condition->bytes / size;
    const uint32_t mask = condition->dtype == ELK_FLOAT32 ? FLOAT_MAGNITUDE : UINT32_MAX;
    const uint32_t count = WITH_CONSTANT_SIZE(size, count_true, condition->data, length, mask);
    elk_array *result = &step->outputs[0];
    ELK_TRY(elk_allocate_result(step, result, ELK_INT64, &(elk_shape){2, {(int32_t)count, rank}}));
    if (result->bytes == 0) return ELK_OK;

    int64_t *rows = (int64_t *)result->data;
    const size_t found = WITH_CONSTANT_SIZE(size, list_true, condition->data, length, mask, count,
                                            (size_t)rank, rows);
    if (rank > 1) unravel(&condition->shape, rows, found);
    shorten(result, found);
    return ELK_OK;
}

/* A hash table with open addressing, at most half full, of the values that UNIQUE has met. */
typedef struct value_set {
    uint32_t *slots; /* 0, or one more than a position in `values` */
    int slot_bits;
    uint64_t seed; /* an address, which no input can predict so as to make all values collide */
    bool holds_floats;
    void *values;
} value_set;

static size_t first_slot(const value_set *set, uint64_t key)
{
    static const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15); /* 2^64 over the golden ratio */
    const uint64_t mixed = (key ^ set->seed) * odd;
    return (size_t)((mixed ^ mixed >> 32) * odd >> (64 - set->slot_bits));
}

/* The two zeros are one value. */
static uint64_t key_of(const value_set *set, uint64_t bits)
{
    return set->holds_floats && !(bits & FLOAT_MAGNITUDE) ? 0 : bits;
}

/* Fills the set's values and the index of each element among them. Returns how many there are. */
ALWAYS_INLINE size_t find_unique(size_t size, value_set set, const elk_array *input,
                                 const elk_array *indices)
{
    const size_t last_slot = ((size_t)1 << set.slot_bits) - 1;
    uint32_t count = 0;
    for (size_t i = 0; i < input->bytes / size; i++) {
        const uint64_t bits = bits_at(size, input->data, i), key = key_of(&set, bits);
        size_t slot = first_slot(&set, key);
        while (set.slots[slot] &&
               key_of(&set, bits_at(size, set.values, set.slots[slot] - 1)) != key)
            slot = (slot + 1) & last_slot;
        uint32_t number = set.slots[slot];
        if (!number) {
            memcpy((uint8_t *)set.values + count * size, &bits, size);
            number = ++count;
            /* NaN equals nothing, so it must not be found again. */
            if (!set.holds_floats || (bits & FLOAT_MAGNITUDE) <= FLOAT_INFINITY)
                set.slots[slot] = number;
        }
        elk_set_integer((void *)indices->data, indices->dtype, i, number - 1);
    }
    return count;
}

static elk_status create_unique(elk_step *step)
{
    ELK_REQUIRE(step->output_count == 2, "it has %zu outputs, and needs 2", step->output_count);
    ELK_TRY(elk_expect_output(step, 0, step->inputs[0]->dtype));
    ELK_TRY(elk_expect_type(step->outputs[1], ELK_TYPES_INDEX));
    return elk_step_keep(step, &step->outputs[1]->dtype, sizeof(elk_dtype));
}

static elk_status perform_unique(elk_dynamic_step *step)
{
    const elk_array *input = &step->inputs[0];
    elk_array *values = &step->outputs[0], *indices = &step->outputs[1];
    if (input->shape.rank != 1)
        return elk_fail(ELK_INVALID_ARGUMENT, "its input has the shape %s, and must be a vector",
                        elk_shape_text(&input->shape).text);
    ELK_TRY(elk_allocate_result(step, values, input->dtype, &input->shape));
    ELK_TRY(elk_allocate_result(step, indices, *(const elk_dtype *)step->created, &input->shape));

    const size_t size = elk_dtype_size(input->dtype);
    int slot_bits = 1;
    while (1 << (slot_bits - 1) < input->shape.dims[0] && (size_t)slot_bits <= 8 * size)
        slot_bits++;
    elk_array table = {0};
    ELK_TRY(elk_allocate_result(step, &table, ELK_UINT32, &(elk_shape){1, {1 << slot_bits}}));
    const value_set set = {.slots = memset((void *)table.data, 0, table.bytes),
                           .slot_bits = slot_bits,
                           .seed = (uintptr_t)table.data,
                           .holds_floats = input->dtype == ELK_FLOAT32,
                           .values = (void *)values->data};
    shorten(values, WITH_CONSTANT_SIZE(size, find_unique, set, input, indices));
    elk_array_release(step->store, &table);
    return ELK_OK;
}

const elk_operator_definition elk_where_operator = {
    .code = ELK_OP_WHERE,
    .create = create_where,
    .perform = perform_where,
    .min_inputs = 1,
    .types = ELK_TYPES_INTEGER | ELK_TYPE(ELK_FLOAT32) | ELK_TYPE(ELK_BOOL),
    .note = "the values decide the output's shape; ignores scales",
};

const elk_operator_definition elk_unique_operator = {
    .code = ELK_OP_UNIQUE,
    .create = create_unique,
    .perform = perform_unique,
    .min_inputs = 1,
    .max_outputs = 2,
    .types = ELK_TYPES_INTEGER | ELK_TYPE(ELK_FLOAT32),
    .note = "the values decide the output's shape; every NaN is distinct",
};
