/* aeq.hadamard_rotation, which AI Edge Quantizer puts before weights that it has rotated. Its
 * option `random_binary_vector` is ignored, as it is in LiteRT. */
#include "graph/operators/decoders/decoders.h"
#include "graph/operators/narrow/narrow.h"
#include "graph/operators/operands.h"
#include "graph/operators/parallel.h"
#include "kernels/kernels.h"

typedef struct rotation {
    size_t size, count; /* the values in one transform, and the transforms */
} rotation;

static const char *rotate(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const size_t size = ((const rotation *)run->parameters)->size;
    run->kernels->narrow.hadamard((const float *)run->inputs[0] + first * size,
                                  (float *)run->outputs[0] + first * size, (end - first) * size,
                                  size, (float)(1 / sqrt((double)size)));
    return NULL;
}

static elk_status run_rotation(const elk_run *run)
{
    const rotation *plan = run->parameters;
    return elk_parallel_for(run, plan->count, plan->size, rotate);
}

static elk_status create_rotation(elk_step *step)
{
    elk_custom_options options;
    elk_custom_options_open(&options, step->op);
    rotation plan = {0};
    ELK_TRY(elk_count_option(&options, "hadamard_size", NAN, &plan.size));
    ELK_REQUIRE((plan.size & (plan.size - 1)) == 0,
                "its option 'hadamard_size' is %zu, and must be a power of two", plan.size);
    ELK_TRY(elk_expect_output(step, 0, ELK_FLOAT32));
    return elk_step_keep(step, &plan, sizeof plan);
}

static elk_status reshape_rotation(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    rotation plan = *(const rotation *)step->created;
    ELK_TRY(elk_expect_rank(input, 1, ELK_MAX_RANK));
    ELK_REQUIRE((size_t)input->shape.dims[input->shape.rank - 1] % plan.size == 0,
                "its size of %zu does not divide the last dimension of %s", plan.size,
                elk_shape_text(&input->shape).text);
    ELK_TRY(elk_step_output(step, 0, ELK_FLOAT32, &input->shape));
    plan.count = input->count / plan.size;
    step->other_work = (uint64_t)input->count * (uint64_t)__builtin_ctzll(plan.size);
    step->in_place_inputs = ELK_INPUT(0);
    return elk_step_finish(step, run_rotation, &plan, sizeof plan);
}

const elk_operator_definition elk_hadamard_rotation_operator = {
    .code = ELK_OP_CUSTOM,
    .custom_name = "aeq.hadamard_rotation",
    .create = create_rotation,
    .reshape = reshape_rotation,
    .min_inputs = 1,
    .types = ELK_TYPE(ELK_FLOAT32),
    .note = "along the last dimension",
    .accepts_empty = true,
};
