/* GATHER, GATHER_ND and ONE_HOT, which take indices at run time. */
#include "graph/operators/indices.h"
#include "graph/operators/movement/movement.h"
#include "graph/operators/strided_copy.h"

enum { GATHER_AXIS = 0, GATHER_BATCH_DIMS = 1, ONE_HOT_AXIS = 0 };

#define INDEX_TYPES (ELK_TYPES_INDEX | ELK_TYPE(ELK_INT16))

/* Constant indices are copied a span at a time if those have this many picks on average. */
enum { SHORTEST_MEAN_SPAN = 4 };

/* Slices with consecutive indices, such as one frame of a signal. */
typedef struct span {
    size_t offset, bytes;
} span;

/* The source is (batches, groups, indexed..., slice), and the indices are (batches, picks, depth),
 * where the depth is the rank of `indexed`. The output is (batches, groups, picks, slice). */
typedef struct gather {
    elk_dtype index_type;
    size_t batches, groups, picks, slice_bytes;
    elk_shape indexed;
    elk_tensor source; /* only read if it has `narrow_data`, which stays packed */
    const span *spans; /* in place of the indices, unless NULL */
    size_t span_count;
} gather;

/* One group, for the usual single axis. With a constant `bytes`, a short slice takes no call. */
static inline __attribute__((always_inline)) elk_status pick_along_axis(
    const gather *plan, const uint8_t *source, const void *indices, uint8_t *output, size_t bytes)
{
    const elk_dtype index_type = plan->index_type;
    const int32_t size = plan->indexed.dims[0];
    for (size_t pick = 0, picks = plan->picks; pick < picks; pick++) {
        const int64_t index = index_type == ELK_INT32 ? ((const int32_t *)indices)[pick]
                                                      : elk_integer_at(indices, index_type, pick);
        ELK_TRY(elk_expect_index(index, size));
        memcpy(output + pick * bytes, source + (size_t)index * bytes, bytes);
    }
    return ELK_OK;
}

/* One group, which starts `offset` bytes into the source. */
static elk_status pick_slices(const gather *plan, const uint8_t *source, size_t offset,
                              const void *indices, uint8_t *output)
{
    const size_t bytes = plan->slice_bytes;
    if (plan->indexed.rank == 1 && !plan->source.narrow_data) {
        switch (bytes) {
        case 1: return pick_along_axis(plan, source + offset, indices, output, 1);
        case 2: return pick_along_axis(plan, source + offset, indices, output, 2);
        case 4: return pick_along_axis(plan, source + offset, indices, output, 4);
        case 8: return pick_along_axis(plan, source + offset, indices, output, 8);
        case 16: return pick_along_axis(plan, source + offset, indices, output, 16);
        default: return pick_along_axis(plan, source + offset, indices, output, bytes);
        }
    }
    for (size_t pick = 0; pick < plan->picks; pick++, output += bytes) {
        size_t slice;
        ELK_TRY(elk_find_slice(&plan->indexed, indices, plan->index_type, pick, &slice));
        if (plan->source.narrow_data)
            elk_tensor_unpack(&plan->source, offset + slice * bytes, bytes, output);
        else
            memcpy(output, source + offset + slice * bytes, bytes);
    }
    return ELK_OK;
}

static elk_status run_gather(const elk_run *run)
{
    const gather *plan = run->parameters;
    const elk_shape *indexed = &plan->indexed;
    const size_t source_step = elk_shape_product(indexed, 0, indexed->rank) * plan->slice_bytes;
    const size_t index_step =
        plan->picks * (size_t)indexed->rank * elk_dtype_size(plan->index_type);
    const uint8_t *indices = run->inputs[1];
    uint8_t *output = run->outputs[0];
    for (size_t batch = 0, offset = 0; batch < plan->batches; batch++, indices += index_step) {
        for (size_t group = 0; group < plan->groups; group++, offset += source_step) {
            ELK_TRY(pick_slices(plan, run->inputs[0], offset, indices, output));
            output += plan->picks * plan->slice_bytes;
        }
    }
    return ELK_OK;
}

static elk_status run_spans(const elk_run *run)
{
    const gather *plan = run->parameters;
    const uint8_t *source = run->inputs[0];
    uint8_t *output = run->outputs[0];
    for (size_t group = 0; group < plan->groups; group++) {
        for (const span *next = plan->spans; next < plan->spans + plan->span_count; next++) {
            memcpy(output, source + next->offset, next->bytes);
            output += next->bytes;
        }
        source += (size_t)plan->indexed.dims[0] * plan->slice_bytes;
    }
    return ELK_OK;
}

/* Counts the spans of constant indices, and lists them unless `out_spans` is NULL. Returns 0 if an
 * index is out of range, which the run then reports. */
static size_t find_spans(const gather *plan, const void *indices, span *out_spans)
{
    size_t count = 0;
    int64_t next = -1;
    for (size_t pick = 0; pick < plan->picks; pick++) {
        const int64_t index = elk_integer_at(indices, plan->index_type, pick);
        if (index < 0 || index >= plan->indexed.dims[0]) return 0;
        if (index != next && out_spans) out_spans[count].offset = (size_t)index * plan->slice_bytes;
        count += index != next;
        if (out_spans) out_spans[count - 1].bytes += plan->slice_bytes;
        next = index + 1;
    }
    return count;
}

static elk_status finish_gather(elk_step *step, gather *plan)
{
    const void *indices = step->inputs[1]->data;
    step->exact_inputs = ELK_INPUT(0);
    const bool may_have_spans =
        indices && plan->batches == 1 && plan->indexed.rank == 1 && !plan->source.narrow_data;
    plan->span_count = may_have_spans ? find_spans(plan, indices, NULL) : 0;
    if (plan->span_count == 0 || plan->span_count > plan->picks / SHORTEST_MEAN_SPAN)
        return elk_step_finish(step, run_gather, plan, sizeof *plan);
    span *spans = elk_step_allocate(step, plan->span_count, sizeof *spans);
    if (!spans) return elk_out_of_memory();
    find_spans(plan, indices, spans);
    plan->spans = spans;
    step->packed_inputs |= ELK_INPUT(1);
    return elk_step_finish(step, run_spans, plan, sizeof *plan);
}

/* Indexes the source's axes from `first` up to `end`, with the first `pick_rank` axes of the
 * indices. Those of both before `batch_rank` go together. */
static elk_status plan_picks(elk_step *step, int batch_rank, int first, int end, int pick_rank)
{
    const elk_tensor *source = step->inputs[0], *indices = step->inputs[1];
    elk_shape shape = {0};
    ELK_TRY(elk_append_dimensions(&shape, &source->shape, 0, first));
    ELK_TRY(elk_append_dimensions(&shape, &indices->shape, batch_rank, pick_rank));
    ELK_TRY(elk_append_dimensions(&shape, &source->shape, end, source->shape.rank));
    ELK_TRY(elk_step_output(step, 0, source->dtype, &shape));

    gather plan = {
        .index_type = indices->dtype,
        .batches = elk_shape_product(&source->shape, 0, batch_rank),
        .groups = elk_shape_product(&source->shape, batch_rank, first),
        .picks = elk_shape_product(&indices->shape, batch_rank, pick_rank),
        .slice_bytes = elk_shape_product(&source->shape, end, source->shape.rank) *
                       elk_dtype_size(source->dtype),
        .source = *source,
    };
    ELK_TRY(elk_append_dimensions(&plan.indexed, &source->shape, first, end));
    return finish_gather(step, &plan);
}

static elk_status create_gather(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[1], INDEX_TYPES));
    if (step->inputs[0]->narrow_data) step->packed_inputs = ELK_INPUT(0);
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
    return plan_picks(step, batch_rank, axis, axis + 1, indices->rank);
}

static elk_status reshape_gather_nd(elk_step *step)
{
    const elk_shape *source = &step->inputs[0]->shape, *indices = &step->inputs[1]->shape;
    ELK_TRY(elk_expect_rank(step->inputs[1], 1, ELK_MAX_RANK));
    const int32_t depth = indices->dims[indices->rank - 1];
    ELK_REQUIRE(depth <= source->rank, "it has indices for %d dimensions of %s", depth,
                elk_shape_text(source).text);
    return plan_picks(step, 0, 0, depth, indices->rank - 1);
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
    const size_t bytes = plan->element_bytes, plane = (size_t)plan->depth * plan->inner;
    uint8_t *output = run->outputs[0];
    elk_fill(output, run->inputs[ONE_HOT_OFF], bytes, plan->outer * plane);
    for (size_t outer = 0; outer < plan->outer; outer++, output += plane * bytes) {
        for (size_t inner = 0; inner < plan->inner; inner++) {
            const int64_t index =
                elk_integer_at(run->inputs[0], plan->index_type, outer * plan->inner + inner);
            if (index >= 0 && index < plan->depth)
                memcpy(output + ((size_t)index * plan->inner + inner) * bytes,
                       run->inputs[ONE_HOT_ON], bytes);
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
    .narrow_inputs = ELK_INPUT(0),
    .accepts_empty = true,
};

const elk_operator_definition elk_gather_nd_operator = {
    .code = ELK_OP_GATHER_ND,
    .create = create_gather,
    .reshape = reshape_gather_nd,
    .min_inputs = 2,
    .types = ELK_TYPES_ALL,
    .note = "int16, int32 or int64 indices",
    .narrow_inputs = ELK_INPUT(0),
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
