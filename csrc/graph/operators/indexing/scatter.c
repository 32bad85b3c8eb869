/* SCATTER_ND, SPARSE_TO_DENSE and the segment operators, which fill their output with one value and
 * then combine a slice into it for each row of indices. */
#include <float.h>

#include "graph/operators/indexing/combiner.h"
#include "graph/operators/indexing/indexing.h"
#include "graph/operators/indices.h"

#define SEGMENT_TYPES (ELK_TYPE(ELK_INT32) | ELK_TYPE(ELK_FLOAT32))

typedef union element {
    uint64_t widest; /* 0 in every type, unless another member is set */
    int32_t integer;
    float real;
} element;

/* The output is (indexed..., slice), the indices are (picks, rank of `indexed`), and the updates
 * are (picks, slice). */
typedef struct scatter {
    size_t index_input, update_input;
    size_t initial_input; /* 0 if the value to fill with is `initial` */
    element initial;
    elk_combination combination;
    elk_dtype dtype, index_type;
    elk_shape indexed;
    size_t picks, slice_count;
    bool repeats_update; /* there is only one slice, for all picks */
    bool skips_negative; /* an index of a segment */
} scatter;

/* For sums of single values, such as a histogram's, where a call would take longer than the sum. */
static elk_status add_values(scatter plan, const void *indices, const void *updates, void *output)
{
    for (size_t pick = 0; pick < plan.picks; pick++) {
        if (plan.skips_negative && elk_integer_at(indices, plan.index_type, pick) < 0) continue;
        size_t at;
        ELK_TRY(elk_find_slice(&plan.indexed, indices, plan.index_type, pick, &at));
        if (plan.dtype == ELK_FLOAT32)
            ((float *)output)[at] += ((const float *)updates)[pick];
        else
            ((uint32_t *)output)[at] += ((const uint32_t *)updates)[pick];
    }
    return ELK_OK;
}

static elk_status scatter_slices(const scatter *plan, const void *initial, const void *indices,
                                 const uint8_t *updates, uint8_t *output)
{
    const elk_combiner combiner = elk_combiner_for(plan->dtype, plan->combination);
    const size_t size = combiner.element_bytes, slice_bytes = plan->slice_count * size;
    elk_fill(output, initial, size,
             elk_shape_product(&plan->indexed, 0, plan->indexed.rank) * plan->slice_count);
    if (plan->combination == ELK_COMBINE_ADD && plan->slice_count == 1 &&
        ELK_TYPE(plan->dtype) & SEGMENT_TYPES)
        return add_values(*plan, indices, updates, output);
    for (size_t pick = 0; pick < plan->picks; pick++) {
        if (plan->skips_negative && elk_integer_at(indices, plan->index_type, pick) < 0) continue;
        size_t slice;
        ELK_TRY(elk_find_slice(&plan->indexed, indices, plan->index_type, pick, &slice));
        elk_combine_dense(&combiner, updates + (plan->repeats_update ? 0 : pick * slice_bytes),
                          output + slice * slice_bytes, plan->slice_count);
    }
    return ELK_OK;
}

static elk_status run_scatter(const elk_run *run)
{
    const scatter *plan = run->parameters;
    return scatter_slices(
        plan, plan->initial_input ? run->inputs[plan->initial_input] : &plan->initial,
        run->inputs[plan->index_input], run->inputs[plan->update_input], run->outputs[0]);
}

/* Completes a plan that indexes the first `depth` axes of an output of `shape`. */
static elk_status finish(elk_step *step, scatter *plan, elk_combination combination,
                         const elk_shape *shape, int depth)
{
    plan->dtype = step->inputs[plan->update_input]->dtype;
    ELK_TRY(elk_step_output(step, 0, plan->dtype, shape));
    plan->combination = combination;
    plan->index_type = step->inputs[plan->index_input]->dtype;
    plan->indexed = *shape;
    plan->indexed.rank = depth;
    plan->slice_count = elk_shape_product(shape, depth, shape->rank);
    step->other_work = plan->picks;
    step->exact_inputs = ELK_INPUT(plan->index_input) | ELK_INPUT(plan->update_input);
    return elk_step_finish(step, run_scatter, plan, sizeof *plan);
}

static elk_status create_scatter_nd(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[0], ELK_TYPES_INDEX));
    return elk_expect_type_kept(step, 1);
}

static elk_status reshape_scatter_nd(elk_step *step)
{
    const elk_shape *indices = &step->inputs[0]->shape, *updates = &step->inputs[1]->shape;
    elk_shape shape, wanted = {0};
    ELK_TRY(elk_expect_rank(step->inputs[0], 1, ELK_MAX_RANK));
    ELK_TRY(elk_constant_shape(step->inputs[2], &shape));
    const int32_t depth = indices->dims[indices->rank - 1];
    ELK_REQUIRE(depth <= shape.rank, "it has indices for %d dimensions of %s", depth,
                elk_shape_text(&shape).text);
    ELK_TRY(elk_append_dimensions(&wanted, indices, 0, indices->rank - 1));
    ELK_TRY(elk_append_dimensions(&wanted, &shape, depth, shape.rank));
    ELK_REQUIRE(elk_shape_equal(updates, &wanted),
                "its updates have the shape %s, and must have %s", elk_shape_text(updates).text,
                elk_shape_text(&wanted).text);
    scatter plan = {.update_input = 1, .picks = elk_shape_product(indices, 0, indices->rank - 1)};
    return finish(step, &plan, ELK_COMBINE_ADD, &shape, depth);
}

enum { SPARSE_INDICES, SPARSE_SHAPE, SPARSE_VALUES, SPARSE_DEFAULT };

static elk_status create_sparse_to_dense(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[SPARSE_INDICES], ELK_TYPES_INDEX));
    return elk_expect_one_type(step, SPARSE_VALUES, SPARSE_DEFAULT);
}

static elk_status reshape_sparse_to_dense(elk_step *step)
{
    const elk_tensor *indices = step->inputs[SPARSE_INDICES], *values = step->inputs[SPARSE_VALUES];
    ELK_TRY(elk_expect_rank(indices, 0, 2));
    const bool has_rows = indices->shape.rank == 2;
    scatter plan = {.update_input = SPARSE_VALUES,
                    .initial_input = SPARSE_DEFAULT,
                    .picks = has_rows ? (size_t)indices->shape.dims[0] : indices->count,
                    .repeats_update = values->shape.rank == 0};
    if (!plan.repeats_update) ELK_TRY(elk_expect_count(values, plan.picks));
    ELK_TRY(elk_expect_count(step->inputs[SPARSE_DEFAULT], 1));
    elk_shape shape;
    ELK_TRY(elk_constant_shape(step->inputs[SPARSE_SHAPE], &shape));
    const int32_t depth = has_rows ? indices->shape.dims[1] : 1;
    ELK_REQUIRE(depth == shape.rank, "it has indices for %d dimensions of %s", depth,
                elk_shape_text(&shape).text);
    return finish(step, &plan, ELK_COMBINE_REPLACE, &shape, depth);
}

enum { SEGMENT_DATA, SEGMENT_IDS, SEGMENT_COUNT };

/* The result for a segment with no members. */
static element identity_of(elk_combination combination, elk_dtype dtype)
{
    static const struct {
        int32_t integer;
        float real;
    } identities[] = {[ELK_COMBINE_MULTIPLY] = {1, 1},
                      [ELK_COMBINE_MINIMUM] = {INT32_MAX, FLT_MAX},
                      [ELK_COMBINE_MAXIMUM] = {INT32_MIN, -FLT_MAX}};
    return dtype == ELK_INT32 ? (element){.integer = identities[combination].integer}
                              : (element){.real = identities[combination].real};
}

static elk_status reshape_unsorted_segments(elk_step *step)
{
    const elk_tensor *data = step->inputs[SEGMENT_DATA], *ids = step->inputs[SEGMENT_IDS];
    elk_shape leading = data->shape, shape = {.rank = 1};
    leading.rank = ids->shape.rank;
    ELK_REQUIRE(leading.rank <= data->shape.rank && elk_shape_equal(&leading, &ids->shape),
                "its data has the shape %s, which must start with that of its ids, %s",
                elk_shape_text(&data->shape).text, elk_shape_text(&ids->shape).text);
    ELK_TRY(elk_constant_list(step->inputs[SEGMENT_COUNT], 1, shape.dims));
    ELK_TRY(elk_append_dimensions(&shape, &data->shape, leading.rank, data->shape.rank));
    const int32_t code = step->op->code;
    const elk_combination combination = code == ELK_OP_UNSORTED_SEGMENT_SUM ? ELK_COMBINE_ADD
                                        : code == ELK_OP_UNSORTED_SEGMENT_PROD
                                            ? ELK_COMBINE_MULTIPLY
                                        : code == ELK_OP_UNSORTED_SEGMENT_MAX ? ELK_COMBINE_MAXIMUM
                                                                              : ELK_COMBINE_MINIMUM;
    scatter plan = {.index_input = SEGMENT_IDS,
                    .initial = identity_of(combination, data->dtype),
                    .picks = ids->count,
                    .skips_negative = true};
    return finish(step, &plan, combination, &shape, 1);
}

/* Dynamic, because the last id gives the number of segments. As a shape operand, all the ids would
 * be the key of a plan. */
static elk_status perform_segment_sum(elk_dynamic_step *step)
{
    const elk_array *data = &step->inputs[SEGMENT_DATA], *ids = &step->inputs[SEGMENT_IDS];
    elk_shape shape = data->shape;
    if (shape.rank == 0 || !elk_shape_equal(&ids->shape, &(elk_shape){1, {shape.dims[0]}}))
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "its ids have the shape %s, and must be one for each row of %s",
                        elk_shape_text(&ids->shape).text, elk_shape_text(&shape).text);
    const size_t picks = (size_t)shape.dims[0];
    if (picks) {
        const int64_t last = elk_integer_at(ids->data, ids->dtype, picks - 1);
        ELK_TRY(elk_expect_index(last, INT32_MAX));
        shape.dims[0] = (int32_t)last + 1;
    }
    ELK_TRY(elk_allocate_result(step, &step->outputs[0], data->dtype, &shape));
    const scatter plan = {.combination = ELK_COMBINE_ADD,
                          .dtype = data->dtype,
                          .index_type = ids->dtype,
                          .indexed = {1, {shape.dims[0]}},
                          .picks = picks,
                          .slice_count = elk_shape_product(&shape, 1, shape.rank)};
    return scatter_slices(&plan, &plan.initial, ids->data, data->data,
                          (uint8_t *)step->outputs[0].data);
}

const elk_operator_definition elk_scatter_nd_operator = {
    .code = ELK_OP_SCATTER_ND,
    .create = create_scatter_nd,
    .reshape = reshape_scatter_nd,
    .shape_operands = ELK_INPUT(2),
    .min_inputs = 3,
    .types = ELK_TYPES_COMBINED,
    .typed_input = 1,
    .note = "shape operand: the shape; ignores scales",
    .accepts_empty = true,
};

const elk_operator_definition elk_sparse_to_dense_operator = {
    .code = ELK_OP_SPARSE_TO_DENSE,
    .create = create_sparse_to_dense,
    .reshape = reshape_sparse_to_dense,
    .shape_operands = ELK_INPUT(SPARSE_SHAPE),
    .min_inputs = 4,
    .types = ELK_TYPES_COMBINED,
    .typed_input = SPARSE_VALUES,
    .note = "shape operand: the shape",
    .accepts_empty = true,
};

const elk_operator_definition elk_segment_sum_operator = {
    .code = ELK_OP_SEGMENT_SUM,
    .create = elk_create_indexed,
    .perform = perform_segment_sum,
    .min_inputs = 2,
    .types = SEGMENT_TYPES,
    .note = "the last id decides the output's shape",
};

#define UNSORTED_SEGMENTS(builtin)                                                                 \
    {                                                                                              \
        .code = (builtin),                                                                         \
        .create = elk_create_indexed,                                                              \
        .reshape = reshape_unsorted_segments,                                                      \
        .shape_operands = ELK_INPUT(SEGMENT_COUNT),                                                \
        .min_inputs = 3,                                                                           \
        .types = SEGMENT_TYPES,                                                                    \
        .note = "shape operand: the number of segments; skips negative ids",                       \
        .accepts_empty = true,                                                                     \
    }

const elk_operator_definition elk_unsorted_segment_sum_operator =
                                  UNSORTED_SEGMENTS(ELK_OP_UNSORTED_SEGMENT_SUM),
                              elk_unsorted_segment_prod_operator =
                                  UNSORTED_SEGMENTS(ELK_OP_UNSORTED_SEGMENT_PROD),
                              elk_unsorted_segment_max_operator =
                                  UNSORTED_SEGMENTS(ELK_OP_UNSORTED_SEGMENT_MAX),
                              elk_unsorted_segment_min_operator =
                                  UNSORTED_SEGMENTS(ELK_OP_UNSORTED_SEGMENT_MIN);
