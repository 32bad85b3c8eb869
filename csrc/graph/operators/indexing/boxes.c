/* STABLEHLO_GATHER and STABLEHLO_SCATTER, which read or update a box of their operand at each of a
 * batch of start indices.
 *
 * The boxes are packed in one tensor: the result of a gather, or the updates of a scatter. Each of
 * its axes is a box axis, which runs along one of the operand, or a batch axis, which runs along
 * one of the indices. Both operators go through that tensor in order. They step through the axes up
 * to its last batch axis, and take the rest, a tail, at once. */
#include "graph/operators/indexing/combiner.h"
#include "graph/operators/indexing/indexing.h"
#include "graph/operators/indices.h"
#include "graph/operators/moves.h"

enum { IN_OPERAND, IN_INDICES, IN_UPDATES };

/* Both operators have these four options in a row, from their first. */
enum { BOX_AXES, DROPPED_AXES, INDEXED_AXES, VECTOR_AXIS };
enum { GATHER_FIRST_OPTION = 0, GATHER_SLICE_SIZES = 4 };
enum { SCATTER_FIRST_OPTION = 1, SCATTER_SUBGRAPH = 6 };

enum { NO_AXIS = -1 };

typedef struct axis_list {
    int count, axes[ELK_MAX_RANK];
    uint32_t members; /* bit i: axis i is listed */
} axis_list;

typedef struct packed_axis {
    int32_t count;
    int operand_axis;    /* NO_AXIS for a batch axis */
    size_t index_stride; /* in elements; 0 for a box axis */
} packed_axis;

typedef struct boxes {
    elk_dtype index_type;
    axis_list indexed;    /* the operand's axis for each value of an index vector */
    size_t vector_stride; /* in elements */
    elk_shape operand, box;
    int64_t strides[ELK_MAX_RANK]; /* the operand's */

    int packed_rank, stepped_rank;
    packed_axis packed[ELK_MAX_RANK];
    size_t tail_count, tail_bytes;
    elk_copy tail;      /* with a loop for each of the operand's axes */
    elk_copy fast_tail; /* the same, optimized */
    elk_combiner combiner;
} boxes;

static elk_status read_axes(const elk_step *step, int option, int rank, axis_list *out)
{
    const elk_vector list = elk_table_vector(step->options, option, sizeof(int64_t));
    *out = (axis_list){0};
    for (size_t i = 0; i < list.count; i++) {
        const int64_t axis = elk_vector_integer(list, i);
        ELK_REQUIRE(axis >= 0 && axis < rank, "it lists axis %lld, but there are %d dimensions",
                    (long long)axis, rank);
        ELK_REQUIRE(!(out->members >> axis & 1), "it lists axis %d twice", (int)axis);
        out->members |= 1U << axis;
        out->axes[out->count++] = (int)axis;
    }
    return ELK_OK;
}

/* Finds the index vectors. They lie along one axis, or are single values if that is the rank. */
static elk_status read_vectors(const elk_step *step, int first_option, boxes *plan, int *out_axis)
{
    const elk_shape *indices = &step->inputs[IN_INDICES]->shape;
    ELK_TRY(read_axes(step, first_option + INDEXED_AXES, plan->operand.rank, &plan->indexed));
    const int64_t axis = elk_table_int64(step->options, first_option + VECTOR_AXIS, 0);
    ELK_REQUIRE(axis >= 0 && axis <= indices->rank, "its index vectors lie along axis %lld of %s",
                (long long)axis, elk_shape_text(indices).text);
    const int32_t length = axis < indices->rank ? indices->dims[axis] : 1;
    ELK_REQUIRE(length == plan->indexed.count, "its index vectors have %d values for %d dimensions",
                length, plan->indexed.count);
    plan->vector_stride = elk_shape_product(indices, (int)axis + 1, indices->rank);
    *out_axis = (int)axis;
    return ELK_OK;
}

/* Finds what each packed axis runs along. The box's sizes are all 1 so far, and box axes have no
 * counts. */
static elk_status read_layout(const elk_step *step, int first_option, boxes *plan)
{
    const elk_tensor *operand = step->inputs[IN_OPERAND];
    const elk_shape *indices = &step->inputs[IN_INDICES]->shape;
    const int rank = operand->shape.rank;
    *plan = (boxes){.index_type = step->inputs[IN_INDICES]->dtype, .operand = operand->shape};
    for (int axis = 0; axis < rank; axis++) {
        plan->box.dims[plan->box.rank++] = 1;
        plan->strides[axis] = elk_stride(operand, axis);
    }
    int vector_axis;
    axis_list dropped, box_axes;
    ELK_TRY(read_vectors(step, first_option, plan, &vector_axis));
    ELK_TRY(read_axes(step, first_option + DROPPED_AXES, rank, &dropped));
    plan->packed_rank = rank - dropped.count + indices->rank - (vector_axis < indices->rank);
    ELK_SUPPORT(plan->packed_rank <= ELK_MAX_RANK, "its slices would have more than %d dimensions",
                ELK_MAX_RANK);
    ELK_TRY(read_axes(step, first_option + BOX_AXES, plan->packed_rank, &box_axes));
    ELK_REQUIRE(box_axes.count + dropped.count == rank,
                "its slices keep %d and drop %d of the dimensions of %s", box_axes.count,
                dropped.count, elk_shape_text(&operand->shape).text);
    for (int i = 1; i < box_axes.count; i++)
        ELK_REQUIRE(box_axes.axes[i - 1] < box_axes.axes[i], "its slices' axes are not in order");

    for (int i = 0, operand_axis = 0, index_axis = 0; i < plan->packed_rank; i++) {
        if (box_axes.members >> i & 1) {
            while (dropped.members >> operand_axis & 1) operand_axis++;
            plan->packed[i].operand_axis = operand_axis++;
            continue;
        }
        index_axis += index_axis == vector_axis;
        plan->packed[i] = (packed_axis){indices->dims[index_axis], NO_AXIS,
                                        elk_shape_product(indices, index_axis + 1, indices->rank)};
        index_axis++;
        plan->stepped_rank = i + 1;
    }
    return ELK_OK;
}

/* Plans the copy of one tail, from the operand if `gathers` and otherwise to it. */
static void plan_tail(boxes *plan, const elk_tensor *packed, bool gathers)
{
    elk_copy *tail = &plan->tail;
    *tail = (elk_copy){.unit = elk_dtype_size(packed->dtype)};
    for (int axis = 0; axis < plan->operand.rank; axis++) elk_copy_add_axis(tail, 1, 0, 0);
    for (int i = plan->stepped_rank; i < plan->packed_rank; i++) {
        const int axis = plan->packed[i].operand_axis;
        const ptrdiff_t in_operand = (ptrdiff_t)plan->strides[axis],
                        in_packed = (ptrdiff_t)elk_stride(packed, i);
        tail->axes[axis] =
            (elk_copy_axis){(size_t)packed->shape.dims[i], gathers ? in_operand : in_packed,
                            gathers ? in_packed : in_operand};
    }
    plan->tail_bytes = elk_copy_bytes(tail);
    plan->tail_count = packed->count ? packed->bytes / plan->tail_bytes : 0;
    plan->fast_tail = *tail;
    elk_copy_optimize(&plan->fast_tail);
}

/* A position along the stepped axes. Starts as {0}. */
typedef struct cursor {
    int32_t position[ELK_MAX_RANK];
    int64_t in_box[ELK_MAX_RANK]; /* by the operand's axis */
    size_t vector;                /* where its index vector starts */
} cursor;

static void advance(const boxes *plan, cursor *at)
{
    for (int i = plan->stepped_rank; i-- > 0;) {
        const packed_axis *axis = &plan->packed[i];
        at->vector += axis->index_stride;
        if (++at->position[i] == axis->count) {
            at->position[i] = 0;
            at->vector -= (size_t)axis->count * axis->index_stride;
        }
        if (axis->operand_axis != NO_AXIS) at->in_box[axis->operand_axis] = at->position[i];
        if (at->position[i]) return;
    }
}

/* The operand's indices at which the cursor's tail starts. A gather moves its box inside. */
static void find_corner(const boxes *plan, const void *indices, const cursor *at, bool gathers,
                        int64_t *out_corner)
{
    memcpy(out_corner, at->in_box, sizeof at->in_box);
    for (int i = 0; i < plan->indexed.count; i++) {
        const int axis = plan->indexed.axes[i];
        const elk_integer_range inside = {0, plan->operand.dims[axis] - plan->box.dims[axis]},
                                safe = {INT32_MIN, INT32_MAX};
        const size_t entry = at->vector + (size_t)i * plan->vector_stride;
        out_corner[axis] +=
            elk_clamp_to(elk_integer_at(indices, plan->index_type, entry), gathers ? inside : safe);
    }
}

static ptrdiff_t offset_of(const boxes *plan, const int64_t *corner)
{
    int64_t offset = 0;
    for (int axis = 0; axis < plan->operand.rank; axis++)
        offset += corner[axis] * plan->strides[axis];
    return (ptrdiff_t)offset;
}

static elk_status run_gather(const elk_run *run)
{
    const boxes *plan = run->parameters;
    cursor at = {0};
    for (size_t i = 0; i < plan->tail_count; i++, advance(plan, &at)) {
        int64_t corner[ELK_MAX_RANK];
        find_corner(plan, run->inputs[IN_INDICES], &at, true, corner);
        const uint8_t *from = (const uint8_t *)run->inputs[IN_OPERAND] + offset_of(plan, corner);
        uint8_t *to = (uint8_t *)run->outputs[0] + i * plan->tail_bytes;
        if (plan->fast_tail.rank == 0)
            memcpy(to, from, plan->tail_bytes);
        else
            elk_copy_run(&plan->fast_tail, from, to, run->pool);
    }
    return ELK_OK;
}

static elk_status reshape_gather(elk_step *step)
{
    boxes plan;
    ELK_TRY(read_layout(step, GATHER_FIRST_OPTION, &plan));
    elk_shape sizes = {.rank = plan.operand.rank}, shape = {.rank = plan.packed_rank};
    ELK_TRY(elk_option_list(step, GATHER_SLICE_SIZES, "slice_sizes", sizes.rank, -1, sizes.dims));
    for (int i = 0; i < shape.rank; i++) {
        packed_axis *axis = &plan.packed[i];
        if (axis->operand_axis != NO_AXIS)
            axis->count = plan.box.dims[axis->operand_axis] = sizes.dims[axis->operand_axis];
        shape.dims[i] = axis->count;
    }
    ELK_TRY(elk_step_output(step, 0, step->inputs[IN_OPERAND]->dtype, &shape));
    for (int axis = 0; step->outputs[0]->count && axis < sizes.rank; axis++) {
        ELK_REQUIRE(sizes.dims[axis] == plan.box.dims[axis],
                    "it drops dimension %d of its slices %s, which is not 1", axis,
                    elk_shape_text(&sizes).text);
        ELK_REQUIRE(sizes.dims[axis] <= plan.operand.dims[axis], "its slices %s do not fit in %s",
                    elk_shape_text(&sizes).text, elk_shape_text(&plan.operand).text);
    }
    plan_tail(&plan, step->outputs[0], true);
    step->other_work = (uint64_t)plan.tail_count * (uint64_t)sizes.rank;
    step->exact_inputs = ELK_INPUT(IN_OPERAND);
    return elk_step_finish(step, run_gather, &plan, sizeof plan);
}

static bool is_inside(const boxes *plan, const int64_t *corner)
{
    for (int axis = 0; axis < plan->operand.rank; axis++)
        if (corner[axis] < 0 ||
            corner[axis] + (int64_t)plan->tail.axes[axis].count > plan->operand.dims[axis])
            return false;
    return true;
}

/* Applies only the updates that land inside the operand. */
static void scatter_part(const boxes *plan, int64_t *corner, const uint8_t *from, uint8_t *output)
{
    elk_copy part = plan->tail;
    for (int i = 0; i < part.rank; i++) {
        elk_copy_axis *axis = &part.axes[i];
        const elk_integer_range inside = {0, plan->operand.dims[i]};
        const int64_t first = elk_clamp_to(corner[i], inside),
                      end = elk_clamp_to(corner[i] + (int64_t)axis->count, inside);
        if (first == end) return;
        part.from_offset += (ptrdiff_t)(first - corner[i]) * axis->from_stride;
        axis->count = (size_t)(end - first);
        corner[i] = first;
    }
    elk_copy_optimize(&part);
    elk_combine_run(&plan->combiner, &part, from, output + offset_of(plan, corner));
}

static elk_status run_scatter(const elk_run *run)
{
    const boxes *plan = run->parameters;
    uint8_t *output = run->outputs[0];
    const size_t count = elk_shape_product(&plan->operand, 0, plan->operand.rank);
    if (output != run->inputs[IN_OPERAND])
        memmove(output, run->inputs[IN_OPERAND], count * plan->combiner.element_bytes);
    cursor at = {0};
    for (size_t i = 0; i < plan->tail_count; i++, advance(plan, &at)) {
        int64_t corner[ELK_MAX_RANK];
        find_corner(plan, run->inputs[IN_INDICES], &at, false, corner);
        const uint8_t *from = (const uint8_t *)run->inputs[IN_UPDATES] + i * plan->tail_bytes;
        if (is_inside(plan, corner))
            elk_combine_run(&plan->combiner, &plan->fast_tail, from,
                            output + offset_of(plan, corner));
        else
            scatter_part(plan, corner, from, output);
    }
    return ELK_OK;
}

static elk_status create_scatter(elk_step *step)
{
    ELK_TRY(elk_create_indexed(step));
    ELK_TRY(elk_expect_one_type(step, IN_OPERAND, IN_UPDATES));
    elk_combiner combiner;
    ELK_TRY(elk_subgraph_combiner(step, SCATTER_SUBGRAPH, &combiner));
    return elk_step_keep(step, &combiner, sizeof combiner);
}

static elk_status reshape_scatter(elk_step *step)
{
    const elk_tensor *updates = step->inputs[IN_UPDATES];
    boxes plan;
    ELK_TRY(read_layout(step, SCATTER_FIRST_OPTION, &plan));
    ELK_TRY(elk_expect_rank(updates, plan.packed_rank, plan.packed_rank));
    for (int i = 0; i < plan.packed_rank; i++) {
        packed_axis *axis = &plan.packed[i];
        if (axis->operand_axis != NO_AXIS) axis->count = updates->shape.dims[i];
        ELK_REQUIRE(axis->count == updates->shape.dims[i],
                    "dimension %d of its updates %s must be %d, as for its indices", i,
                    elk_shape_text(&updates->shape).text, axis->count);
    }
    ELK_TRY(elk_step_output(step, 0, updates->dtype, &plan.operand));
    plan_tail(&plan, updates, false);
    plan.combiner = *(const elk_combiner *)step->created;
    step->other_work = (uint64_t)plan.tail_count * (uint64_t)plan.operand.rank;
    step->in_place_inputs = step->exact_inputs = ELK_INPUT(IN_OPERAND);
    return elk_step_finish(step, run_scatter, &plan, sizeof plan);
}

const elk_operator_definition elk_stablehlo_gather_operator = {
    .code = ELK_OP_STABLEHLO_GATHER,
    .create = elk_create_indexed,
    .reshape = reshape_gather,
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .note = "a start out of range is clamped",
    .accepts_empty = true,
};

const elk_operator_definition elk_stablehlo_scatter_operator = {
    .code = ELK_OP_STABLEHLO_SCATTER,
    .create = create_scatter,
    .reshape = reshape_scatter,
    .min_inputs = 3,
    .types = ELK_TYPES_COMBINED,
    .note = "a replacement, sum, product, minimum or maximum; skips updates out of range",
    .accepts_empty = true,
};
