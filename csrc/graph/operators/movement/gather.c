/* GATHER, GATHER_ND and ONE_HOT, which take indices at run time. */
#include "graph/operators/movement/movement.h"
#include "graph/operators/numbers.h"

enum { GATHER_AXIS = 0, GATHER_BATCH_DIMS = 1, ONE_HOT_AXIS = 0 };

#define INDEX_TYPES (ELK_TYPES_INDEX | ELK_TYPE(ELK_INT16))

/* The source is (batches, groups, indexed..., slice), and the indices are (batches, picks, depth),
 * where the depth is the rank of `indexed`. The output is (batches, groups, picks, slice). */
typedef struct gather {
    size_t source_input, index_input;
    elk_dtype index_type;
    size_t batches, groups, picks, slice_bytes;
    elk_shape indexed;
} gather;

static elk_status find_slice(const gather *plan, const void *indices, size_t pick,
                             size_t *out_slice)
{
    const elk_shape *indexed = &plan->indexed;
    size_t slice = 0;
    for (int axis = 0; axis < indexed->rank; axis++) {
        const int64_t index =
            elk_integer_at(indices, plan->index_type, pick * (size_t)indexed->rank + (size_t)axis);
        if (index < 0 || index >= indexed->dims[axis])
            return elk_fail(ELK_INVALID_ARGUMENT, "index %lld is outside a dimension of %d",
                            (long long)index, indexed->dims[axis]);
        slice = slice * (size_t)indexed->dims[axis] + (size_t)index;
    }
    *out_slice = slice;
    return ELK_OK;
}

static elk_status run_gather(const elk_run *run)
{
    const gather *plan = run->parameters;
    const size_t bytes = plan->slice_bytes;
    const size_t group_bytes = elk_shape_product(&plan->indexed, 0, plan->indexed.rank) * bytes;
    const uint8_t *source = run->inputs[plan->source_input];
    uint8_t *output = run->outputs[0];
    for (size_t group = 0; group < plan->batches * plan->groups; group++, source += group_bytes) {
        const size_t first_pick = group / plan->groups * plan->picks;
        for (size_t pick = first_pick; pick < first_pick + plan->picks; pick++, output += bytes) {
            size_t slice;
            ELK_TRY(find_slice(plan, run->inputs[plan->index_input], pick, &slice));
            memcpy(output, source + slice * bytes, bytes);
        }
    }
    return ELK_OK;
}

static elk_status append_dimensions(elk_shape *shape, const elk_shape *from, int first, int end)
{
    for (int axis = first; axis < end; axis++)
        ELK_TRY(elk_insert_dimension(shape, shape->rank, from->dims[axis]));
    return ELK_OK;
}

/* Indexes the source's axes from `first` up to `end`, with the first `pick_rank` axes of the
 * indices. Those of both before `batch_rank` go together. */
static elk_status plan_picks(elk_step *step, size_t source_input, int batch_rank, int first,
                             int end, int pick_rank)
{
    const size_t index_input = 1 - source_input;
    const elk_tensor *source = step->inputs[source_input], *indices = step->inputs[index_input];
    elk_shape shape = {0};
    ELK_TRY(append_dimensions(&shape, &source->shape, 0, first));
    ELK_TRY(append_dimensions(&shape, &indices->shape, batch_rank, pick_rank));
    ELK_TRY(append_dimensions(&shape, &source->shape, end, source->shape.rank));
    ELK_TRY(elk_step_output(step, 0, source->dtype, &shape));

    gather plan = {
        .source_input = source_input,
        .index_input = index_input,
        .index_type = indices->dtype,
        .batches = elk_shape_product(&source->shape, 0, batch_rank),
        .groups = elk_shape_product(&source->shape, batch_rank, first),
        .picks = elk_shape_product(&indices->shape, batch_rank, pick_rank),
        .slice_bytes = elk_shape_product(&source->shape, end, source->shape.rank) *
                       elk_dtype_size(source->dtype),
    };
    ELK_TRY(append_dimensions(&plan.indexed, &source->shape, first, end));
    return elk_step_finish(step, run_gather, &plan, sizeof plan);
}

static elk_status create_gather(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[1], INDEX_TYPES));
    return elk_expect_type_kept(step, 0);
}

static elk_status reshape_gather(elk_step *step)
{
    const elk_shape *source = &step->inputs[0]->shape, *indices = &step->inputs[1]->shape;
    int axis;
    ELK_TRY(elk_resolve_axis(elk_table_int32(step->options, GATHER_AXIS, 0), source->rank, &axis));
    const int32_t given = elk_table_int32(step->options, GATHER_BATCH_DIMS, 0);
    const int32_t batch_rank = given < 0 ? given + indices->rank : given;
    ELK_REQUIRE(batch_rank >= 0 && batch_rank <= axis && batch_rank <= indices->rank &&
                    !memcmp(source->dims, indices->dims, (size_t)batch_rank * sizeof(int32_t)),
                "%s and %s do not share %d batch dimensions before axis %d",
                elk_shape_text(source).text, elk_shape_text(indices).text, given, axis);
    return plan_picks(step, 0, batch_rank, axis, axis + 1, indices->rank);
}

static elk_status reshape_gather_nd(elk_step *step)
{
    const elk_shape *source = &step->inputs[0]->shape, *indices = &step->inputs[1]->shape;
    ELK_TRY(elk_expect_rank(step->inputs[1], 1, ELK_MAX_RANK));
    const int32_t depth = indices->dims[indices->rank - 1];
    ELK_REQUIRE(depth <= source->rank, "it has indices for %d dimensions of %s", depth,
                elk_shape_text(source).text);
    return plan_picks(step, 0, 0, 0, depth, indices->rank - 1);
}

/* The indices are (outer, inner), and the output is (outer, depth, inner). */
typedef struct one_hot {
    elk_dtype index_type;
    size_t outer, inner, element_bytes;
    int32_t depth;
} one_hot;

enum { ONE_HOT_ON = 2, ONE_HOT_OFF = 3 };

static elk_status run_one_hot(const elk_run *run)
{
    const one_hot *plan = run->parameters;
    uint8_t *output = run->outputs[0];
    for (size_t outer = 0; outer < plan->outer; outer++) {
        for (int32_t place = 0; place < plan->depth; place++) {
            for (size_t inner = 0; inner < plan->inner; inner++, output += plan->element_bytes) {
                const int64_t index =
                    elk_integer_at(run->inputs[0], plan->index_type, outer * plan->inner + inner);
                memcpy(output, run->inputs[index == place ? ONE_HOT_ON : ONE_HOT_OFF],
                       plan->element_bytes);
            }
        }
    }
    return ELK_OK;
}

static elk_status create_one_hot(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[0], INDEX_TYPES));
    ELK_REQUIRE(step->inputs[ONE_HOT_ON]->dtype == step->inputs[ONE_HOT_OFF]->dtype,
                "its on and off values must have one type");
    return elk_expect_type_kept(step, ONE_HOT_ON);
}

static elk_status reshape_one_hot(elk_step *step)
{
    const elk_tensor *indices = step->inputs[0];
    const elk_tensor *on = step->inputs[ONE_HOT_ON], *off = step->inputs[ONE_HOT_OFF];
    ELK_REQUIRE(on->count == 1 && off->count == 1, "its on and off values must be scalars");
    elk_shape shape = indices->shape;
    int axis;
    ELK_TRY(
        elk_resolve_axis(elk_table_int32(step->options, ONE_HOT_AXIS, 0), shape.rank + 1, &axis));
    one_hot plan = {
        .index_type = indices->dtype,
        .outer = elk_shape_product(&shape, 0, axis),
        .inner = elk_shape_product(&shape, axis, shape.rank),
        .element_bytes = on->bytes,
    };
    ELK_TRY(elk_constant_list(step->inputs[1], 1, &plan.depth));
    ELK_TRY(elk_insert_dimension(&shape, axis, plan.depth));
    ELK_TRY(elk_step_output(step, 0, on->dtype, &shape));
    return elk_step_finish(step, run_one_hot, &plan, sizeof plan);
}

const elk_operator_definition elk_gather_operator = {
    .code = ELK_OP_GATHER,
    .create = create_gather,
    .reshape = reshape_gather,
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .note = "int16, int32 or int64 indices",
    .accepts_empty = true,
};

const elk_operator_definition elk_gather_nd_operator = {
    .code = ELK_OP_GATHER_ND,
    .create = create_gather,
    .reshape = reshape_gather_nd,
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .note = "int16, int32 or int64 indices",
    .accepts_empty = true,
};

const elk_operator_definition elk_one_hot_operator = {
    .code = ELK_OP_ONE_HOT,
    .create = create_one_hot,
    .reshape = reshape_one_hot,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 4,
    .types = ELK_TYPES_ALL,
    .typed_input = ONE_HOT_ON,
    .note = "shape operand: the depth",
    .accepts_empty = true,
};
