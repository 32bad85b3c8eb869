/* REDUCE_WINDOW and STABLEHLO_REDUCE_WINDOW, which pool over windows along any axes. */
#include "graph/operators/indexing/combiner.h"
#include "graph/operators/indexing/indexing.h"
#include "graph/operators/indexing/spacing.h"
#include "graph/operators/moves.h"

enum { IN_INITIAL = 1, IN_SIZES, IN_STRIDES, IN_DILATIONS };
enum { OPTION_FUNCTION = 0 };
enum {
    OPTION_SIZES = 0,
    OPTION_STRIDES = 1,
    OPTION_BASE_DILATIONS = 2,
    OPTION_DILATIONS = 3,
    OPTION_PADDING = 4,
    OPTION_SUBGRAPH = 5,
};

/* Fewer results than this at a time are not worth a call. */
enum { SHORTEST_ROW = 4 };

typedef struct window {
    int32_t sizes[ELK_MAX_RANK], strides[ELK_MAX_RANK], dilations[ELK_MAX_RANK];
} window;

typedef struct window_reduction {
    elk_combiner combiner;
    size_t output_count;
    size_t padded_count; /* 0 unless the input is first padded, in the scratch memory */
    elk_copy padding, loops;
} window_reduction;

static elk_status run_windows(const elk_run *run)
{
    const window_reduction *plan = run->parameters;
    const void *source = run->inputs[0], *initial = run->inputs[IN_INITIAL];
    if (plan->padded_count) {
        elk_fill(run->shared_scratch, initial, plan->combiner.element_bytes, plan->padded_count);
        if (plan->padding.unit)
            elk_copy_run(&plan->padding, source, run->shared_scratch, run->pool);
        source = run->shared_scratch;
    }
    elk_fill(run->outputs[0], initial, plan->combiner.element_bytes, plan->output_count);
    elk_combine_run(&plan->combiner, &plan->loops, source, run->outputs[0]);
    return ELK_OK;
}

static elk_status count_windows(const window *windows, elk_shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++) {
        const int32_t size = windows->sizes[axis], stride = windows->strides[axis],
                      dilation = windows->dilations[axis];
        ELK_REQUIRE(size > 0 && stride > 0 && dilation > 0,
                    "dimension %d has the window %d, the stride %d and the dilation %d, which must "
                    "be positive",
                    axis, size, stride, dilation);
        const int64_t room = shape->dims[axis] - ((int64_t)(size - 1) * dilation + 1);
        shape->dims[axis] = room < 0 ? 0 : (int32_t)(room / stride + 1);
    }
    return ELK_OK;
}

/* An axis with one index has no stride, since that could be too large to hold. */
static void add_loop(elk_copy *loops, int32_t count, int64_t from_stride, int64_t to_stride)
{
    if (count > 1) elk_copy_add_axis(loops, count, from_stride, to_stride);
}

/* The window's loops go around the output's last two, so that each place of the window is combined
 * into many results at once, while those stay in the cache. */
static elk_copy window_loops(const window *windows, const elk_tensor *source,
                             const elk_tensor *output)
{
    const int rank = output->shape.rank;
    int outer_rank = rank > 2 ? rank - 2 : 0;
    if (elk_shape_product(&output->shape, outer_rank, rank) < SHORTEST_ROW) outer_rank = rank;
    elk_copy loops = {.unit = elk_dtype_size(output->dtype)};
    for (int axis = 0; axis <= rank; axis++) {
        for (int i = 0; axis == outer_rank && i < rank; i++)
            add_loop(&loops, windows->sizes[i], windows->dilations[i] * elk_stride(source, i), 0);
        if (axis < rank)
            add_loop(&loops, output->shape.dims[axis],
                     windows->strides[axis] * elk_stride(source, axis), elk_stride(output, axis));
    }
    return loops;
}

/* `source` is input 0, or else its padded form, for which `plan` has the copy. */
static elk_status plan_windows(elk_step *step, const window *windows, const elk_tensor *source,
                               window_reduction *plan)
{
    const elk_tensor *output = step->outputs[0];
    ELK_TRY(elk_expect_count(step->inputs[IN_INITIAL], 1));
    elk_shape shape = source->shape;
    ELK_TRY(count_windows(windows, &shape));
    ELK_TRY(elk_step_output(step, 0, source->dtype, &shape));
    if (output->count == 0) return elk_fill_output(step, 0);

    plan->combiner = *(const elk_combiner *)step->created;
    plan->output_count = output->count;
    plan->loops = window_loops(windows, source, output);
    elk_copy_optimize(&plan->loops);
    /* Each window lies inside the source, so neither factor is above 2^30. */
    step->other_work = output->count;
    for (int axis = 0; axis < shape.rank; axis++)
        step->other_work *= (uint64_t)windows->sizes[axis];
    step->other_work += plan->padded_count;
    step->shared_scratch_bytes = plan->padded_count * plan->combiner.element_bytes;
    step->exact_inputs = ELK_INPUT(0);
    return elk_step_finish(step, run_windows, plan, sizeof *plan);
}

static elk_status create_reduce_window(elk_step *step)
{
    ELK_TRY(elk_expect_one_type(step, 0, IN_INITIAL));
    const int32_t function = elk_table_int32(step->options, OPTION_FUNCTION, 0);
    ELK_REQUIRE(function >= ELK_COMBINE_ADD && function <= ELK_COMBINE_ANY,
                "it has the unknown function %d", function);
    const elk_combiner combiner =
        elk_combiner_for(step->inputs[0]->dtype, (elk_combination)function);
    return elk_step_keep(step, &combiner, sizeof combiner);
}

static elk_status reshape_reduce_window(elk_step *step)
{
    const size_t rank = (size_t)step->inputs[0]->shape.rank;
    window windows;
    ELK_TRY(elk_constant_list(step->inputs[IN_SIZES], rank, windows.sizes));
    ELK_TRY(elk_constant_list(step->inputs[IN_STRIDES], rank, windows.strides));
    ELK_TRY(elk_constant_list(step->inputs[IN_DILATIONS], rank, windows.dilations));
    return plan_windows(step, &windows, step->inputs[0], &(window_reduction){0});
}

static elk_status create_stablehlo(elk_step *step)
{
    ELK_TRY(elk_expect_one_type(step, 0, IN_INITIAL));
    elk_combiner combiner;
    ELK_TRY(elk_subgraph_combiner(step, OPTION_SUBGRAPH, &combiner));
    return elk_step_keep(step, &combiner, sizeof combiner);
}

static elk_status reshape_stablehlo(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    const int rank = input->shape.rank;
    window windows;
    int32_t dilations[ELK_MAX_RANK], edges[2 * ELK_MAX_RANK];
    ELK_TRY(elk_option_list(step, OPTION_SIZES, "window_dimensions", rank, 0, windows.sizes));
    ELK_TRY(elk_option_list(step, OPTION_STRIDES, "window_strides", rank, 1, windows.strides));
    ELK_TRY(
        elk_option_list(step, OPTION_DILATIONS, "window_dilations", rank, 1, windows.dilations));
    ELK_TRY(elk_option_list(step, OPTION_BASE_DILATIONS, "base_dilations", rank, 1, dilations));
    ELK_TRY(elk_option_list(step, OPTION_PADDING, "padding", 2 * rank, 0, edges));

    elk_spacing spacings[ELK_MAX_RANK] = {{0}};
    bool is_padded = false;
    for (int axis = 0; axis < rank; axis++) {
        spacings[axis] = (elk_spacing){edges[2 * axis], edges[2 * axis + 1], dilations[axis]};
        is_padded |= spacings[axis].before || spacings[axis].after || dilations[axis] != 1;
    }
    window_reduction plan = {0};
    if (!is_padded) return plan_windows(step, &windows, input, &plan);
    elk_tensor padded;
    ELK_TRY(elk_space_out(input, spacings, &padded, &plan.padding));
    elk_copy_optimize(&plan.padding);
    plan.padded_count = padded.count;
    return plan_windows(step, &windows, &padded, &plan);
}

const elk_operator_definition elk_reduce_window_operator = {
    .code = ELK_OP_REDUCE_WINDOW,
    .create = create_reduce_window,
    .reshape = reshape_reduce_window,
    .shape_operands = ELK_INPUT(IN_SIZES) | ELK_INPUT(IN_STRIDES) | ELK_INPUT(IN_DILATIONS),
    .min_inputs = 5,
    .types = ELK_TYPES_COMBINED,
    .note = "shape operands: the window, its strides and its dilations; ignores scales",
    .accepts_empty = true,
};

const elk_operator_definition elk_stablehlo_reduce_window_operator = {
    .code = ELK_OP_STABLEHLO_REDUCE_WINDOW,
    .create = create_stablehlo,
    .reshape = reshape_stablehlo,
    .min_inputs = 2,
    .types = ELK_TYPES_COMBINED,
    .note = "a sum, product, minimum, maximum, AND or OR; ignores scales",
    .accepts_empty = true,
};
