/* SLICE, STRIDED_SLICE and REVERSE_V2, which take evenly spaced indices along each axis.
 *
 * An operand that does not affect the result's shape is read on each run. */
#include "graph/operators/indices.h"
#include "graph/operators/movement/movement.h"
#include "graph/operators/moves.h"

enum {
    STRIDED_BEGIN_MASK = 0,
    STRIDED_END_MASK = 1,
    STRIDED_ELLIPSIS_MASK = 2,
    STRIDED_NEW_AXIS_MASK = 3,
    STRIDED_SHRINK_MASK = 4,
    STRIDED_END_IS_OFFSET = 5,
};

enum { IN_BEGIN = 1, IN_SIZE, IN_END = IN_SIZE, IN_STRIDES };

/* An entry for each axis, one for each new axis and an ellipsis. */
enum { MAX_ENTRIES = 2 * ELK_MAX_RANK + 1 };

typedef struct range {
    int64_t first, count, step;
} range;

/* A copy of one range of each of the input's axes. */
static elk_copy copy_of_ranges(const elk_tensor *input, const range *ranges)
{
    elk_copy copy = {.unit = elk_dtype_size(input->dtype), .rank = input->shape.rank};
    int64_t to_stride = (int64_t)copy.unit;
    for (int axis = copy.rank; axis-- > 0;) {
        const range taken = ranges[axis];
        const int64_t stride = elk_stride(input, axis);
        copy.from_offset += (ptrdiff_t)(taken.first * stride);
        copy.axes[axis] = (elk_copy_axis){(size_t)taken.count, (ptrdiff_t)(taken.step * stride),
                                          (ptrdiff_t)to_stride};
        to_stride *= taken.count;
    }
    return copy;
}

/* At most one place outside the axis. */
static int64_t clamp_bound(int64_t bound, int64_t size, int64_t stride)
{
    const int64_t lowest = stride > 0 ? 0 : -1;
    return elk_clamp_to(bound, (elk_integer_range){lowest, lowest + size});
}

/* A bound as Python takes it, which counts from the end if negative. */
static int64_t resolve_bound(int64_t bound, int64_t size, int64_t stride)
{
    return clamp_bound(bound < 0 ? bound + size : bound, size, stride);
}

/* An axis whose first index is entry `entry` of the input `begin`, read on each run. */
typedef struct moving_axis {
    int axis, entry;
    int32_t count;
    int32_t stride; /* STRIDED_SLICE's, whose indices may count from the end; 0 for SLICE */
} moving_axis;

typedef struct slice {
    int moving_count;
    moving_axis moving[ELK_MAX_RANK];
    elk_dtype index_type;
    elk_shape input_shape;
    elk_copy copy; /* with each moving axis at index 0 */
    size_t element_bytes;
} slice;

static elk_status run_moving_slice(const elk_run *run)
{
    const slice *plan = run->parameters;
    const elk_shape *shape = &plan->input_shape;
    size_t offset = 0;
    for (const moving_axis *m = plan->moving; m < plan->moving + plan->moving_count; m++) {
        const int32_t size = shape->dims[m->axis];
        const int64_t given =
            elk_integer_at(run->inputs[IN_BEGIN], plan->index_type, (size_t)m->entry);
        const int64_t first = m->stride ? resolve_bound(given, size, m->stride) : given;
        if (first < 0 || first > size - m->count)
            return elk_fail(ELK_INVALID_ARGUMENT,
                            "it takes %d values from index %lld of dimension %d, which has %d",
                            m->count, (long long)given, m->axis, size);
        offset += (size_t)first * elk_shape_product(shape, m->axis + 1, shape->rank);
    }
    elk_copy_run(&plan->copy, (const uint8_t *)run->inputs[0] + offset * plan->element_bytes,
                 run->outputs[0], run->pool);
    return ELK_OK;
}

/* Takes a range of each of input 0's axes, and gives the result `shape`. `plan` has only its moving
 * axes. */
static elk_status take_ranges(elk_step *step, const range *ranges, const elk_shape *shape,
                              slice *plan)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_step_output(step, 0, input->dtype, shape));
    plan->copy = copy_of_ranges(input, ranges);
    if (plan->moving_count == 0 || step->outputs[0]->count == 0)
        return elk_single_move(step, 0, plan->copy);
    elk_copy_optimize(&plan->copy);
    plan->index_type = step->inputs[IN_BEGIN]->dtype;
    plan->input_shape = input->shape;
    plan->element_bytes = elk_dtype_size(input->dtype);
    step->exact_inputs = ELK_INPUT(0);
    return elk_step_finish(step, run_moving_slice, plan, sizeof *plan);
}

/* As elk_constant_list(), but gives zeros for an operand that `create` left to the run. */
static elk_status read_if_known(const elk_step *step, int input, size_t count, int32_t *out_values)
{
    const elk_tensor *tensor = step->inputs[input];
    if (tensor->data || step->shape_operands & ELK_INPUT(input))
        return elk_constant_list(tensor, count, out_values);
    memset(out_values, 0, count * sizeof *out_values);
    return elk_expect_count(tensor, count);
}

/* A size of -1 means the rest of the axis, which does depend on `begin`. */
static elk_status create_slice(elk_step *step)
{
    const elk_tensor *sizes = step->inputs[IN_SIZE];
    ELK_TRY(elk_expect_type_kept(step, 0));
    if (!sizes->data) return ELK_OK;
    for (size_t i = 0; i < sizes->count; i++)
        if (elk_integer_at(sizes->data, sizes->dtype, i) == -1) return ELK_OK;
    step->shape_operands &= ~ELK_INPUT(IN_BEGIN);
    return ELK_OK;
}

static elk_status reshape_slice(elk_step *step)
{
    elk_shape shape = step->inputs[0]->shape;
    int32_t begin[ELK_MAX_RANK], size[ELK_MAX_RANK];
    ELK_TRY(read_if_known(step, IN_BEGIN, (size_t)shape.rank, begin));
    ELK_TRY(elk_constant_list(step->inputs[IN_SIZE], (size_t)shape.rank, size));
    range ranges[ELK_MAX_RANK];
    slice plan = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        const int64_t available = (int64_t)shape.dims[axis] - begin[axis];
        const int64_t count = size[axis] == -1 ? available : size[axis];
        ELK_REQUIRE(begin[axis] >= 0 && count >= 0 && count <= available,
                    "it takes %d values from index %d of dimension %d, which has %d", size[axis],
                    begin[axis], axis, shape.dims[axis]);
        ranges[axis] = (range){begin[axis], count, 1};
        shape.dims[axis] = (int32_t)count;
        if (!step->inputs[IN_BEGIN]->data)
            plan.moving[plan.moving_count++] = (moving_axis){axis, axis, (int32_t)count, 0};
    }
    return take_ranges(step, ranges, &shape, &plan);
}

/* A subscript, such as Python's x[1:5:2, ..., None, 3]. Bit i is for entry i. */
typedef struct subscript {
    int length;
    int32_t begin[MAX_ENTRIES], end[MAX_ENTRIES], strides[MAX_ENTRIES];
    uint32_t open_begin, open_end, ellipsis, new_axis, shrink;
    bool end_is_offset;
} subscript;

/* `list` is an operand with a value for each entry. */
static elk_status read_masks(const elk_step *step, const elk_tensor *list, subscript *out)
{
    const size_t length = list->count;
    ELK_REQUIRE(length <= MAX_ENTRIES, "tensor '%s' has %zu values, and may have at most %d",
                list->name, length, MAX_ENTRIES);
    const uint32_t entries = (1U << length) - 1;
    out->length = (int)length;
    out->open_begin = elk_table_uint32(step->options, STRIDED_BEGIN_MASK, 0);
    out->open_end = elk_table_uint32(step->options, STRIDED_END_MASK, 0);
    out->ellipsis = elk_table_uint32(step->options, STRIDED_ELLIPSIS_MASK, 0) & entries;
    out->new_axis =
        elk_table_uint32(step->options, STRIDED_NEW_AXIS_MASK, 0) & entries & ~out->ellipsis;
    out->shrink = elk_table_uint32(step->options, STRIDED_SHRINK_MASK, 0);
    out->end_is_offset = elk_table_bool(step->options, STRIDED_END_IS_OFFSET, false);
    ELK_REQUIRE(__builtin_popcount(out->ellipsis) <= 1, "it has more than one ellipsis");
    /* A subscript without an ellipsis acts as if it ended with one. */
    if (!out->ellipsis) out->ellipsis = 1U << out->length++;
    return ELK_OK;
}

/* An entry's bounds leave the shape alone if they are masked, or if it picks one index, as x[i]
 * does. */
static elk_status create_strided_slice(elk_step *step)
{
    const elk_tensor *strides = step->inputs[IN_STRIDES];
    ELK_TRY(elk_expect_type_kept(step, 0));
    if (!strides->data) return ELK_OK;
    subscript entries;
    ELK_TRY(read_masks(step, strides, &entries));
    const uint32_t ranges =
        ((1U << entries.length) - 1) & ~(entries.ellipsis | entries.new_axis | entries.shrink);
    if (!(ranges & ~entries.open_begin)) step->shape_operands &= ~ELK_INPUT(IN_BEGIN);
    if (!(ranges & ~entries.open_end)) step->shape_operands &= ~ELK_INPUT(IN_END);
    return ELK_OK;
}

static elk_status read_subscript(const elk_step *step, subscript *out)
{
    const size_t length = step->inputs[IN_BEGIN]->count;
    ELK_TRY(read_masks(step, step->inputs[IN_BEGIN], out));
    ELK_TRY(read_if_known(step, IN_BEGIN, length, out->begin));
    ELK_TRY(read_if_known(step, IN_END, length, out->end));
    return elk_constant_list(step->inputs[IN_STRIDES], length, out->strides);
}

static elk_status resolve_entry(const subscript *entries, int i, int32_t size, range *out_range)
{
    const int64_t stride = entries->strides[i];
    ELK_REQUIRE(stride != 0, "stride %d is 0", i);
    const int64_t start_of_axis = stride > 0 ? 0 : size - 1;
    const int64_t first = entries->open_begin >> i & 1
                              ? start_of_axis
                              : resolve_bound(entries->begin[i], size, stride);
    if (entries->shrink >> i & 1) {
        ELK_REQUIRE(first >= 0 && first < size, "index %d is outside a dimension of %d",
                    entries->begin[i], size);
        *out_range = (range){first, 1, 1};
        return ELK_OK;
    }
    const int64_t end_of_axis = stride > 0 ? size : -1;
    const int64_t given_end = entries->end_is_offset
                                  ? clamp_bound(first + entries->end[i], size, stride)
                                  : resolve_bound(entries->end[i], size, stride);
    const int64_t end = entries->open_end >> i & 1 ? end_of_axis : given_end;
    const int64_t count = (end - first + stride - (stride > 0 ? 1 : -1)) / stride;
    *out_range = (range){first, count > 0 ? count : 0, count > 1 ? stride : 1};
    return ELK_OK;
}

static elk_status reshape_strided_slice(elk_step *step)
{
    const elk_shape *input = &step->inputs[0]->shape;
    subscript entries;
    ELK_TRY(read_subscript(step, &entries));
    const int indexed_axes = entries.length - 1 - __builtin_popcount(entries.new_axis);
    ELK_REQUIRE(indexed_axes <= input->rank, "it indexes %d dimensions of %s", indexed_axes,
                elk_shape_text(input).text);

    range ranges[ELK_MAX_RANK] = {{0}};
    elk_shape shape = {0};
    slice plan = {0};
    int axis = 0;
    for (int i = 0; i < entries.length; i++) {
        if (entries.ellipsis >> i & 1) {
            for (int skipped = indexed_axes; skipped < input->rank; skipped++, axis++) {
                ranges[axis] = (range){0, input->dims[axis], 1};
                ELK_TRY(elk_insert_dimension(&shape, shape.rank, input->dims[axis]));
            }
        } else if (entries.new_axis >> i & 1) {
            ELK_TRY(elk_insert_dimension(&shape, shape.rank, 1));
        } else {
            ELK_TRY(resolve_entry(&entries, i, input->dims[axis], &ranges[axis]));
            if (!(entries.shrink >> i & 1))
                ELK_TRY(elk_insert_dimension(&shape, shape.rank, (int32_t)ranges[axis].count));
            if (!step->inputs[IN_BEGIN]->data && !(entries.open_begin >> i & 1))
                plan.moving[plan.moving_count++] = (moving_axis){axis, i, 1, entries.strides[i]};
            axis++;
        }
    }
    return take_ranges(step, ranges, &shape, &plan);
}

typedef struct reversal {
    elk_tensor input; /* only its type and shape */
    elk_dtype axis_type;
    size_t axis_count;
} reversal;

static elk_status reversing_copy(const reversal *plan, const void *axes, elk_copy *out_copy)
{
    const elk_shape *shape = &plan->input.shape;
    range ranges[ELK_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) ranges[axis] = (range){0, shape->dims[axis], 1};
    for (size_t i = 0; i < plan->axis_count; i++) {
        int axis;
        ELK_TRY(elk_run_axis(axes, plan->axis_type, i, shape->rank, &axis));
        ranges[axis] = (range){shape->dims[axis] - 1, shape->dims[axis], -1};
    }
    *out_copy = copy_of_ranges(&plan->input, ranges);
    return ELK_OK;
}

static elk_status run_reverse(const elk_run *run)
{
    elk_copy copy;
    ELK_TRY(reversing_copy(run->parameters, run->inputs[1], &copy));
    elk_copy_optimize(&copy);
    elk_copy_run(&copy, run->inputs[0], run->outputs[0], run->pool);
    return ELK_OK;
}

static elk_status reshape_reverse(elk_step *step)
{
    const elk_tensor *input = step->inputs[0], *axes = step->inputs[1];
    ELK_REQUIRE(axes->count <= ELK_MAX_RANK, "it lists %zu axes, and may list at most %d",
                axes->count, ELK_MAX_RANK);
    ELK_TRY(elk_step_output(step, 0, input->dtype, &input->shape));
    const reversal plan = {
        {.dtype = input->dtype, .shape = input->shape}, axes->dtype, axes->count};
    step->exact_inputs = ELK_INPUT(0);
    if (!axes->data) return elk_step_finish(step, run_reverse, &plan, sizeof plan);
    elk_copy copy;
    if (reversing_copy(&plan, axes->data, &copy) != ELK_OK) return ELK_INVALID_MODEL;
    return elk_single_move(step, 0, copy);
}

const elk_operator_definition elk_slice_operator = {
    .code = ELK_OP_SLICE,
    .create = create_slice,
    .reshape = reshape_slice,
    .shape_operands = ELK_INPUT(IN_BEGIN) | ELK_INPUT(IN_SIZE),
    .min_inputs = 3,
    .types = ELK_TYPES_ALL,
    .note = "shape operands: the size, and begin if a size is -1 or computed",
    .accepts_empty = true,
};

const elk_operator_definition elk_strided_slice_operator = {
    .code = ELK_OP_STRIDED_SLICE,
    .create = create_strided_slice,
    .reshape = reshape_strided_slice,
    .shape_operands = ELK_INPUT(IN_BEGIN) | ELK_INPUT(IN_END) | ELK_INPUT(IN_STRIDES),
    .min_inputs = 4,
    .types = ELK_TYPES_ALL,
    .note = "every mask; shape operands: the strides, and the bounds except in `x[i]`",
    .accepts_empty = true,
};

const elk_operator_definition elk_reverse_operator = {
    .code = ELK_OP_REVERSE_V2,
    .create = elk_create_indexed,
    .reshape = reshape_reverse,
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .accepts_empty = true,
};
