/* The comparisons, which give bools, and SELECT, which chooses by them. */
#include <string.h>

#include "graph/operators/elementwise/elementwise.h"
#include "graph/operators/elementwise/mapping.h"

/* How two values relate. A comparison is the set of those for which it is true. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

/* Quantized values are compared as reals with this many fraction bits. */
enum { REAL_BITS = 8 };

/* What one operator may read of its strings, many of which can refer to the same long one. */
#define MAX_COMPARED_BYTES (UINT64_C(1) << 32)

typedef struct comparison {
    int relations;
    const int32_t *reals[2]; /* for each byte of each input; NULL unless it is quantized so */
    int32_t zero_points[2];  /* these two are for quantized int16 */
    elk_multiplier factors[2];
    uint64_t bytes_per_string; /* each element's share of MAX_COMPARED_BYTES */
} comparison;

/* Without branches, so that loops of it vectorize. */
static inline uint8_t holds(int relations, bool less, bool equal, bool greater)
{
    const int relation = less * LESS | equal * EQUAL | greater * GREATER;
    return ((relation | (relation == 0) * UNORDERED) & relations) != 0;
}

static const char *compare_floats(const elk_block *block)
{
    const int relations = ((const comparison *)block->parameters)->relations;
    const float *a = block->inputs[0], *b = block->inputs[1];
    uint8_t *output = block->output;
    for (size_t i = 0, count = block->count; i < count; i++)
        output[i] = holds(relations, (a[i] < b[i]), a[i] == b[i], (a[i] > b[i]));
    return NULL;
}

static const char *compare_int32s(const elk_block *block)
{
    const int relations = ((const comparison *)block->parameters)->relations;
    const int32_t *a = block->inputs[0], *b = block->inputs[1];
    uint8_t *output = block->output;
    for (size_t i = 0, count = block->count; i < count; i++)
        output[i] = holds(relations, (a[i] < b[i]), a[i] == b[i], (a[i] > b[i]));
    return NULL;
}

static const char *compare_integers(const elk_block *shared_block)
{
    const elk_block block = *shared_block;
    const comparison how = *(const comparison *)block.parameters;
    uint8_t *output = block.output;
    for (size_t i = 0; i < block.count; i++) {
        int64_t a = elk_integer_at(block.inputs[0], block.input_type, i);
        int64_t b = elk_integer_at(block.inputs[1], block.input_type, i);
        if (how.reals[0]) {
            a = how.reals[0][(uint8_t)a];
            b = how.reals[1][(uint8_t)b];
        }
        output[i] = holds(how.relations, (a < b), a == b, (a > b));
    }
    return NULL;
}

static int32_t to_real(int32_t centred, elk_multiplier factor)
{
    return elk_rescale(centred * (1 << REAL_BITS), factor);
}

static const char *compare_scaled_words(const elk_block *block)
{
    const comparison how = *(const comparison *)block->parameters;
    const int16_t *x = block->inputs[0], *y = block->inputs[1];
    uint8_t *output = block->output;
    for (size_t i = 0, count = block->count; i < count; i++) {
        const int32_t a = to_real(x[i] - how.zero_points[0], how.factors[0]);
        const int32_t b = to_real(y[i] - how.zero_points[1], how.factors[1]);
        output[i] = holds(how.relations, (a < b), a == b, (a > b));
    }
    return NULL;
}

static const char *compare_strings(const elk_block *block)
{
    const comparison *how = block->parameters;
    const elk_string *a = block->inputs[0], *b = block->inputs[1];
    uint8_t *output = block->output;
    uint64_t left = how->bytes_per_string * block->count;
    for (size_t i = 0; i < block->count; i++) {
        bool is_equal = a[i].size == b[i].size;
        if (is_equal && a[i].size > 0) {
            if (a[i].size > left)
                return "its strings are too long: their number times their length is over 4 GiB";
            left -= a[i].size;
            is_equal = memcmp(a[i].data, b[i].data, a[i].size) == 0;
        }
        output[i] = holds(how->relations, false, is_equal, false);
    }
    return NULL;
}

static int relations_of(int32_t code)
{
    switch (code) {
    case ELK_OP_LESS: return LESS;
    case ELK_OP_LESS_EQUAL: return LESS | EQUAL;
    case ELK_OP_GREATER: return GREATER;
    case ELK_OP_GREATER_EQUAL: return GREATER | EQUAL;
    case ELK_OP_EQUAL: return EQUAL;
    default: return LESS | GREATER | UNORDERED;
    }
}

static elk_status tabulate_reals(elk_step *step, const elk_tensor *input, const int32_t **out_reals)
{
    ELK_TRY(elk_expect_one_scale(input));
    int32_t *reals = elk_step_allocate(step, ELK_TABLE_ENTRIES, sizeof *reals);
    if (!reals) return elk_out_of_memory();
    const elk_multiplier factor = elk_multiplier_from_real(input->scale);
    for (int byte = 0; byte < ELK_TABLE_ENTRIES; byte++)
        reals[byte] = to_real((int32_t)elk_wrap(byte, input->dtype) - input->zero_point, factor);
    *out_reals = reals;
    return ELK_OK;
}

elk_status elk_create_comparison(elk_step *step)
{
    const elk_tensor *a = step->inputs[0], *b = step->inputs[1];
    ELK_TRY(elk_expect_type(b, ELK_TYPE(a->dtype)));
    comparison how = {.relations = relations_of(step->op->code)};
    if (elk_is_real(a->dtype))
        return elk_map_as_floats(step, ELK_BOOL, compare_floats, &how, sizeof how);
    if (elk_is_8_bit(a->dtype) && (elk_is_quantized(a) || elk_is_quantized(b))) {
        ELK_TRY(tabulate_reals(step, a, &how.reals[0]));
        ELK_TRY(tabulate_reals(step, b, &how.reals[1]));
    }
    return elk_map(step, ELK_BOOL, a->dtype == ELK_INT32 ? compare_int32s : compare_integers, &how,
                   sizeof how);
}

/* The reference heeds the scales of int16 here, and not in the other comparisons. */
elk_status elk_create_equality(elk_step *step)
{
    const elk_tensor *a = step->inputs[0];
    if (a->dtype != ELK_INT16 || !elk_is_quantized(a)) return elk_create_comparison(step);
    ELK_TRY(elk_expect_type(step->inputs[1], ELK_TYPE(ELK_INT16)));
    comparison how = {.relations = relations_of(step->op->code)};
    for (int i = 0; i < 2; i++) {
        ELK_TRY(elk_expect_one_scale(step->inputs[i]));
        how.zero_points[i] = step->inputs[i]->zero_point;
        how.factors[i] = elk_multiplier_from_real(step->inputs[i]->scale);
    }
    return elk_map(step, ELK_BOOL, compare_scaled_words, &how, sizeof how);
}

/* Only strings of one length are compared, so those of a constant operand bound the work. */
static uint64_t most_compared_bytes(const elk_step *step)
{
    uint64_t most = MAX_COMPARED_BYTES;
    for (size_t i = 0; i < step->input_count; i++) {
        const elk_string *strings = step->inputs[i]->data;
        if (!strings) continue;
        size_t longest = 0;
        for (size_t k = 0; k < step->inputs[i]->count; k++)
            longest = elk_max_size(longest, strings[k].size);
        const uint64_t bytes = (uint64_t)longest * step->outputs[0]->count;
        most = bytes < most ? bytes : most;
    }
    return most;
}

/* Strings get their function here, because its parameters depend on their number. */
elk_status elk_reshape_equality(elk_step *step)
{
    if (step->inputs[0]->dtype == ELK_STRING) {
        elk_shape shape;
        ELK_TRY(elk_broadcast_shapes(&step->inputs[0]->shape, &step->inputs[1]->shape, &shape));
        ELK_TRY(elk_step_output(step, 0, ELK_BOOL, &shape));
        const comparison how = {.relations = relations_of(step->op->code),
                                .bytes_per_string =
                                    MAX_COMPARED_BYTES / elk_max_size(step->outputs[0]->count, 1)};
        ELK_TRY(elk_map(step, ELK_BOOL, compare_strings, &how, sizeof how));
        step->other_work = most_compared_bytes(step) / sizeof(elk_string);
    }
    return elk_reshape_mapping(step);
}

/* Inlined with a constant `width` of up to 4, for which compilers vectorize it. */
static inline void select_narrow_elements(const elk_block *block, size_t width)
{
    const uint8_t *condition = block->inputs[0], *yes = block->inputs[1], *no = block->inputs[2];
    uint8_t *output = block->output;
    for (size_t i = 0, count = block->count; i < count; i++) {
        uint32_t a = 0, b = 0;
        memcpy(&a, yes + i * width, width);
        memcpy(&b, no + i * width, width);
        const uint32_t chosen = b ^ ((a ^ b) & -(uint32_t)(condition[i] != 0));
        memcpy(output + i * width, &chosen, width);
    }
}

static const char *select_block(const elk_block *block)
{
    const size_t width = elk_dtype_size(block->output_type);
    const uint8_t *condition = block->inputs[0], *yes = block->inputs[1], *no = block->inputs[2];
    if (width == sizeof(uint8_t))
        select_narrow_elements(block, sizeof(uint8_t));
    else if (width == sizeof(uint16_t))
        select_narrow_elements(block, sizeof(uint16_t));
    else if (width == sizeof(uint32_t))
        select_narrow_elements(block, sizeof(uint32_t));
    else
        for (size_t i = 0; i < block->count; i++)
            memmove((uint8_t *)block->output + i * width, (condition[i] ? yes : no) + i * width,
                    width);
    return NULL;
}

/* SELECT does not broadcast, except that one bool may choose all, or a vector whole rows. */
static elk_status align_condition(elk_shape *condition, const elk_shape *yes, const elk_shape *no)
{
    const bool is_single = elk_shape_product(condition, 0, condition->rank) == 1;
    if (is_single && elk_shape_product(yes, 0, yes->rank) * elk_shape_product(no, 0, no->rank) == 1)
        return ELK_OK;
    const bool chooses_rows =
        condition->rank == 1 && yes->rank >= 1 && condition->dims[0] == yes->dims[0];
    ELK_REQUIRE(elk_shape_equal(yes, no) &&
                    (condition->rank == 0 || chooses_rows || elk_shape_equal(condition, yes)),
                "a condition of the shape %s cannot choose between %s and %s",
                elk_shape_text(condition).text, elk_shape_text(yes).text, elk_shape_text(no).text);
    for (int axis = 0; axis < yes->rank; axis++)
        if (axis >= condition->rank) condition->dims[axis] = 1;
    condition->rank = yes->rank;
    return ELK_OK;
}

elk_status elk_create_select(elk_step *step)
{
    const elk_tensor *const *inputs = step->inputs;
    ELK_TRY(elk_expect_type(inputs[0], ELK_TYPE(ELK_BOOL)));
    ELK_TRY(elk_expect_type(inputs[2], ELK_TYPE(inputs[1]->dtype)));
    return elk_map(step, inputs[1]->dtype, select_block, NULL, 0);
}

elk_status elk_reshape_select(elk_step *step)
{
    elk_shape shapes[] = {step->inputs[0]->shape, step->inputs[1]->shape, step->inputs[2]->shape};
    ELK_TRY(align_condition(&shapes[0], &shapes[1], &shapes[2]));
    return elk_reshape_mapping_as(step, shapes);
}
