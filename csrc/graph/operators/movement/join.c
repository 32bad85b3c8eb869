/* CONCATENATION and PACK, which join tensors along an axis. */
#include <math.h>

#include "graph/operators/movement/movement.h"
#include "graph/operators/moves.h"

enum { CONCATENATION_AXIS = 0, CONCATENATION_ACTIVATION = 1, PACK_AXIS = 1 };

/* The reference joins int16 values unchanged, whatever their scales. */
static bool needs_rescaling(const elk_tensor *input, const elk_tensor *output)
{
    return ELK_TYPE(input->dtype) & ELK_TYPES_8_BIT && !elk_same_quantization(input, output);
}

/* In float32, and in this order, as the reference does. */
static elk_status rescaling_table(elk_step *step, const elk_tensor *input,
                                  const uint8_t **out_table)
{
    const elk_tensor *output = step->outputs[0];
    ELK_TRY(elk_expect_scale(input));
    ELK_TRY(elk_expect_scale(output));
    uint8_t *table = elk_step_allocate(step, ELK_TABLE_ENTRIES, 1);
    if (!table) return elk_out_of_memory();
    const int lowest = input->dtype == ELK_INT8 ? INT8_MIN : 0;
    const int highest = lowest + UINT8_MAX;
    const float ratio = input->scale * (1.0F / output->scale);
    const float bias = (float)-input->zero_point * ratio;
    for (int value = lowest; value <= highest; value++) {
        const float result = roundf((float)value * ratio + bias) + (float)output->zero_point;
        table[(uint8_t)value] = (uint8_t)(int)fminf(fmaxf(result, (float)lowest), (float)highest);
    }
    *out_table = table;
    return ELK_OK;
}

/* Leaves in `created` a table or NULL for each input, if any input needs one. One that the file
 * states to be empty may have no scale, so it is left to `reshape`. */
static elk_status create_join(elk_step *step)
{
    const elk_tensor *first = step->inputs[0];
    ELK_TRY(elk_expect_type_kept(step, 0));
    const uint8_t **tables = NULL;
    for (size_t i = 0; i < step->input_count; i++) {
        const elk_tensor *input = step->inputs[i];
        ELK_REQUIRE(input, "input %zu is left out", i);
        ELK_REQUIRE(input->dtype == first->dtype, "input '%s' is %s, which cannot be joined to %s",
                    input->name, elk_dtype_name(input->dtype), elk_dtype_name(first->dtype));
        if (input->count == 0 || !needs_rescaling(input, step->outputs[0])) continue;
        if (!tables) tables = elk_step_allocate(step, step->input_count, sizeof *tables);
        if (!tables) return elk_out_of_memory();
        ELK_TRY(rescaling_table(step, input, &tables[i]));
    }
    step->created = tables;
    return ELK_OK;
}

/* The output has `shape`, in which the inputs follow each other along `axis`. */
static elk_status join(elk_step *step, const elk_shape *shape, int axis)
{
    ELK_TRY(elk_step_output(step, 0, step->inputs[0]->dtype, shape));
    const elk_tensor *output = step->outputs[0];
    const uint8_t *const *tables = step->created;
    const size_t rows = elk_shape_product(shape, 0, axis);
    elk_moves *moves;
    ELK_TRY(elk_moves_begin(step, step->input_count, &moves));
    step->joined_rows = rows;
    ptrdiff_t offset = 0;
    for (size_t i = 0; rows > 0 && i < step->input_count; i++) {
        const elk_tensor *input = step->inputs[i];
        elk_copy copy = {.unit = input->bytes / rows, .to_offset = offset};
        elk_copy_add_axis(&copy, (int64_t)rows, (int64_t)copy.unit,
                          (int64_t)(output->bytes / rows));
        offset += (ptrdiff_t)copy.unit;
        if (input->count && needs_rescaling(input, output)) {
            const uint8_t *table = tables ? tables[i] : NULL;
            if (!table) ELK_TRY(rescaling_table(step, input, &table));
            elk_moves_add_lookup(moves, (int)i, copy, table);
            step->joined_rows = 0;
        } else {
            elk_moves_add(moves, (int)i, 0, copy);
        }
    }
    elk_moves_finish(step, moves);
    return ELK_OK;
}

/* Each input must be like the first, except along `free_axis` if that is not negative. */
static elk_status expect_alike(const elk_step *step, int free_axis)
{
    const elk_tensor *first = step->inputs[0];
    for (size_t i = 1; i < step->input_count; i++) {
        const elk_tensor *input = step->inputs[i];
        elk_shape shape = input->shape;
        if (free_axis >= 0) shape.dims[free_axis] = first->shape.dims[free_axis];
        ELK_REQUIRE(elk_shape_equal(&shape, &first->shape),
                    "input '%s' is %s, which cannot be joined to %s", input->name,
                    elk_shape_text(&input->shape).text, elk_shape_text(&first->shape).text);
    }
    return ELK_OK;
}

static elk_status create_concatenation(elk_step *step)
{
    ELK_SUPPORT(elk_table_int8(step->options, CONCATENATION_ACTIVATION, 0) == ELK_ACTIVATION_NONE,
                "it has a fused activation");
    return create_join(step);
}

static elk_status reshape_concatenation(elk_step *step)
{
    elk_shape shape = step->inputs[0]->shape;
    /* Scalars join into a vector. */
    const bool joins_scalars = shape.rank == 0;
    if (joins_scalars) shape.rank = 1;
    int axis;
    ELK_TRY(
        elk_resolve_axis(elk_table_int32(step->options, CONCATENATION_AXIS, 0), shape.rank, &axis));
    ELK_TRY(expect_alike(step, axis));
    int64_t length = 0;
    for (size_t i = 0; i < step->input_count; i++)
        length += joins_scalars ? 1 : step->inputs[i]->shape.dims[axis];
    shape.dims[axis] = elk_dimension(length);
    return join(step, &shape, axis);
}

static elk_status reshape_pack(elk_step *step)
{
    elk_shape shape = step->inputs[0]->shape;
    int axis;
    ELK_TRY(elk_resolve_axis(elk_table_int32(step->options, PACK_AXIS, 0), shape.rank + 1, &axis));
    ELK_TRY(expect_alike(step, -1));
    ELK_TRY(elk_insert_dimension(&shape, axis, (int32_t)step->input_count));
    return join(step, &shape, axis);
}

const elk_operator_definition elk_concatenation_operator = {
    .code = ELK_OP_CONCATENATION,
    .create = create_concatenation,
    .reshape = reshape_concatenation,
    .min_inputs = 1,
    .max_inputs = ELK_MAX_OPERANDS,
    .types = ELK_TYPES_ALL,
    .note = "8-bit inputs are rescaled to the output's scale",
    .accepts_empty = true,
};

const elk_operator_definition elk_pack_operator = {
    .code = ELK_OP_PACK,
    .create = create_join,
    .reshape = reshape_pack,
    .min_inputs = 1,
    .max_inputs = ELK_MAX_OPERANDS,
    .types = ELK_TYPES_ALL,
    .accepts_empty = true,
};
