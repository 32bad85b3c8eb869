/* TOPK_V2: the largest values of each row, and their indices. Ties go to the lower index. */
#include "graph/operators/numbers.h"
#include "graph/operators/ranking.h"
#include "graph/operators/reduce/reduce.h"

typedef struct top_k {
    elk_dtype dtype, index_type;
    size_t rows, length, k;
} top_k;

static int64_t key_at(const void *row, elk_dtype dtype, size_t i)
{
    return dtype == ELK_FLOAT32 ? elk_float_key(((const float *)row)[i])
                                : elk_integer_at(row, dtype, i);
}

/* The best k of a row, with keys and indices complemented so that the worst comes out first. Most
 * values are no better than that one, and cost one comparison. */
static elk_ranking keep_best(const top_k *plan, const void *row, elk_candidate *memory)
{
    const elk_dtype dtype = plan->dtype;
    elk_ranking kept = {memory, 0};
    for (size_t i = 0; i < plan->k; i++) elk_ranking_add(&kept, ~key_at(row, dtype, i), ~i);
    elk_ranking_order(&kept);
    for (size_t i = plan->k; i < plan->length; i++) {
        const int64_t key = ~key_at(row, dtype, i);
        if (key < memory[0].key) elk_ranking_replace(&kept, key, ~i);
    }
    return kept;
}

static elk_status run_top_k(const elk_run *run)
{
    const top_k *plan = run->parameters;
    if (plan->k == 0) return ELK_OK;
    const size_t size = elk_dtype_size(plan->dtype);
    for (size_t row = 0; row < plan->rows; row++) {
        const uint8_t *input = (const uint8_t *)run->inputs[0] + row * plan->length * size;
        elk_ranking kept = keep_best(plan, input, run->shared_scratch);
        for (size_t at = (row + 1) * plan->k; at-- > row * plan->k;) {
            const size_t index = ~elk_ranking_take(&kept);
            memcpy((uint8_t *)run->outputs[0] + at * size, input + index * size, size);
            elk_set_integer(run->outputs[1], plan->index_type, at, (int32_t)index);
        }
    }
    return ELK_OK;
}

static elk_status create_top_k(elk_step *step)
{
    ELK_REQUIRE(step->output_count == 2, "it has 1 output, and needs 2");
    ELK_TRY(elk_expect_type(step->inputs[1], ELK_TYPES_INDEX | ELK_TYPE(ELK_INT16)));
    ELK_TRY(elk_expect_output(step, 0, step->inputs[0]->dtype));
    return elk_expect_type(step->outputs[1], ELK_TYPE(ELK_INT32) | ELK_TYPE(ELK_INT16));
}

static elk_status reshape_top_k(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_expect_rank(input, 1, ELK_MAX_RANK));
    const elk_tensor *wanted = step->inputs[1];
    ELK_TRY(elk_expect_count(wanted, 1));
    ELK_TRY(elk_expect_constant(wanted));
    const int32_t k =
        elk_clamp(elk_integer_at(wanted->data, wanted->dtype, 0), INT32_MIN, INT32_MAX);
    elk_shape shape = input->shape;
    const int32_t length = shape.dims[shape.rank - 1];
    ELK_REQUIRE(k >= 0 && k <= length, "it takes the best %d of %d values", k, length);
    const top_k plan = {input->dtype, step->outputs[1]->dtype,
                        elk_shape_product(&shape, 0, shape.rank - 1), (size_t)length, (size_t)k};
    shape.dims[shape.rank - 1] = k;
    ELK_TRY(elk_step_output(step, 0, plan.dtype, &shape));
    ELK_TRY(elk_step_output(step, 1, plan.index_type, &shape));
    step->shared_scratch_bytes = elk_ranking_bytes(plan.k);
    return elk_step_finish(step, run_top_k, &plan, sizeof plan);
}

const elk_operator_definition elk_top_k_operator = {
    .code = ELK_OP_TOPK_V2,
    .create = create_top_k,
    .reshape = reshape_top_k,
    .shape_operands = ELK_INPUT(1),
    .min_inputs = 2,
    .max_outputs = 2,
    .types = ELK_TYPES_NUMBER,
    .note = "shape operand: k; int16 or int32 indices",
    .accepts_empty = true,
};
