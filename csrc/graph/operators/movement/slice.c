/* SLICE, STRIDED_SLICE and REVERSE_V2, which take evenly spaced indices along each axis. */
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

/* An entry for each axis, one for each new axis and an ellipsis. */
enum { MAX_ENTRIES = 2 * ELK_MAX_RANK + 1 };

typedef struct range {
    int64_t first, count, step;
} range;

/* Takes a range of each of input 0's axes, and gives the result `shape`. */
static elk_status take_ranges(elk_step *step, const range *ranges, const elk_shape *shape)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_step_output(step, 0, input->dtype, shape));
    elk_copy copy = {.unit = elk_dtype_size(input->dtype), .rank = input->shape.rank};
    int64_t to_stride = (int64_t)copy.unit;
    for (int axis = copy.rank - 1; axis >= 0; axis--) {
        const range taken = ranges[axis];
        const int64_t stride = elk_stride(input, axis);
        copy.from_offset += (ptrdiff_t)(taken.first * stride);
        copy.axes[axis] = (elk_copy_axis){(size_t)taken.count, (ptrdiff_t)(taken.step * stride),
                                          (ptrdiff_t)to_stride};
        to_stride *= taken.count;
    }
    return elk_single_move(step, 0, copy);
}

static elk_status reshape_slice(elk_step *step)
{
    elk_shape shape = step->inputs[0]->shape;
    int32_t begin[ELK_MAX_RANK], size[ELK_MAX_RANK];
    ELK_TRY(elk_constant_list(step->inputs[1], (size_t)shape.rank, begin));
    ELK_TRY(elk_constant_list(step->inputs[2], (size_t)shape.rank, size));
    range ranges[ELK_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        const int64_t available = (int64_t)shape.dims[axis] - begin[axis];
        const int64_t count = size[axis] == -1 ? available : size[axis];
        ELK_REQUIRE(begin[axis] >= 0 && count >= 0 && count <= available,
                    "it takes %d values from index %d of dimension %d, which has %d", size[axis],
                    begin[axis], axis, shape.dims[axis]);
        ranges[axis] = (range){begin[axis], count, 1};
        shape.dims[axis] = (int32_t)count;
    }
    return take_ranges(step, ranges, &shape);
}

/* What stands between the brackets of Python's x[1:5:2, ..., None, 3]. Bit i is for entry i. */
typedef struct subscript {
    int length;
    int32_t begin[MAX_ENTRIES], end[MAX_ENTRIES], strides[MAX_ENTRIES];
    uint32_t open_begin, open_end, ellipsis, new_axis, shrink;
    bool end_is_offset;
} subscript;

static elk_status read_subscript(const elk_step *step, subscript *out)
{
    const size_t length = step->inputs[1]->count;
    ELK_TRY(elk_constant_integers(step->inputs[1], MAX_ENTRIES, out->begin));
    ELK_TRY(elk_constant_list(step->inputs[2], length, out->end));
    ELK_TRY(elk_constant_list(step->inputs[3], length, out->strides));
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

/* A bound as Python takes it: from the end if negative, and at most one place outside the axis. */
static int64_t resolve_bound(int64_t bound, int64_t size, int64_t stride)
{
    const int64_t lowest = stride > 0 ? 0 : -1;
    if (bound < 0) bound += size;
    return bound < lowest ? lowest : bound > lowest + size ? lowest + size : bound;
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
    const int64_t given_end = entries->end[i] + (entries->end_is_offset ? first : 0);
    const int64_t end =
        entries->open_end >> i & 1 ? end_of_axis : resolve_bound(given_end, size, stride);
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
            axis++;
        }
    }
    return take_ranges(step, ranges, &shape);
}

static elk_status reshape_reverse(elk_step *step)
{
    const elk_shape *shape = &step->inputs[0]->shape;
    int32_t axes[ELK_MAX_RANK];
    ELK_TRY(elk_constant_integers(step->inputs[1], ELK_MAX_RANK, axes));
    range ranges[ELK_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) ranges[axis] = (range){0, shape->dims[axis], 1};
    for (size_t i = 0; i < step->inputs[1]->count; i++) {
        int axis;
        ELK_TRY(elk_resolve_axis(axes[i], shape->rank, &axis));
        ranges[axis] = (range){shape->dims[axis] - 1, shape->dims[axis], -1};
    }
    return take_ranges(step, ranges, shape);
}

const elk_operator_definition elk_slice_operator = {
    .code = ELK_OP_SLICE,
    .reshape = reshape_slice,
    .shape_operands = ELK_INPUT(1) | ELK_INPUT(2),
    .min_inputs = 3,
    .types = ELK_TYPES_ALL,
    .note = "constant begin and size",
    .accepts_empty = true,
};

const elk_operator_definition elk_strided_slice_operator = {
    .code = ELK_OP_STRIDED_SLICE,
    .reshape = reshape_strided_slice,
    .shape_operands = ELK_INPUT(1) | ELK_INPUT(2) | ELK_INPUT(3),
    .min_inputs = 4,
    .types = ELK_TYPES_ALL,
    .note = "constant begin, end and strides; every mask",
    .accepts_empty = true,
};

const elk_operator_definition elk_reverse_operator = {
    .code = ELK_OP_REVERSE_V2,
    .reshape = reshape_reverse,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .note = "constant axes",
    .accepts_empty = true,
};
