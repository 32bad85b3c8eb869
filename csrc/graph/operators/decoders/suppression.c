/* NON_MAX_SUPPRESSION_V4 and V5: the best-scoring boxes, without those that overlap a better one.
 */
#include <math.h>
#include <string.h>

#include "graph/operators/decoders/box.h"
#include "graph/operators/decoders/decoders.h"

/* Only V5 has the last input, and its outputs have the scores between the indices and the count. */
enum { IN_BOXES, IN_SCORES, IN_LIMIT, IN_OVERLAP_THRESHOLD, IN_SCORE_THRESHOLD, IN_SIGMA };
enum { OUT_INDICES, OUT_SCORES };

typedef struct suppression {
    size_t boxes, limit;
    bool is_soft;
} suppression;

typedef struct candidate {
    elk_box box;
    float score;
    int32_t index;
} candidate;

static float scalar(const elk_run *run, int input)
{
    return *(const float *)run->inputs[input];
}

/* A box may be given by either pair of opposite corners. */
static size_t list_candidates(const elk_run *run, candidate *list)
{
    const suppression *plan = run->parameters;
    const float *scores = run->inputs[IN_SCORES];
    size_t count = 0;
    for (size_t i = 0; i < plan->boxes; i++) {
        if (!(scores[i] > scalar(run, IN_SCORE_THRESHOLD))) continue;
        const float *c = (const float *)run->inputs[IN_BOXES] + 4 * i;
        const elk_box box = {{fminf(c[0], c[2]), fminf(c[1], c[3])},
                             {fmaxf(c[0], c[2]), fmaxf(c[1], c[3])}};
        list[count++] = (candidate){box, scores[i], (int32_t)i};
    }
    return count;
}

/* Removes `chosen` from the list, and those that it suppresses. Returns the new length. */
static size_t suppress(const elk_run *run, candidate chosen, candidate *list, size_t count)
{
    const suppression *plan = run->parameters;
    const float sigma = plan->is_soft ? scalar(run, IN_SIGMA) : 0;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        candidate other = list[i];
        const float overlap = elk_box_overlap(&chosen.box, &other.box);
        if (other.index == chosen.index || overlap >= scalar(run, IN_OVERLAP_THRESHOLD)) continue;
        if (sigma > 0) other.score *= expf(-0.5F / sigma * overlap * overlap);
        if (other.score > scalar(run, IN_SCORE_THRESHOLD)) list[kept++] = other;
    }
    return kept;
}

static elk_status run_suppression(const elk_run *run)
{
    const suppression *plan = run->parameters;
    int32_t *indices = run->outputs[OUT_INDICES];
    float *scores = plan->is_soft ? run->outputs[OUT_SCORES] : NULL;
    memset(indices, 0, plan->limit * sizeof *indices);
    if (scores) memset(scores, 0, plan->limit * sizeof *scores);
    candidate *list = run->shared_scratch;
    size_t found = 0;
    for (size_t count = list_candidates(run, list); count > 0 && found < plan->limit; found++) {
        const candidate *best = list;
        for (const candidate *other = list + 1; other < list + count; other++)
            best = other->score > best->score ? other : best;
        indices[found] = best->index;
        if (scores) scores[found] = best->score;
        count = suppress(run, *best, list, count);
    }
    *(int32_t *)run->outputs[OUT_SCORES + plan->is_soft] = (int32_t)found;
    return ELK_OK;
}

static elk_status create_suppression(elk_step *step)
{
    const bool is_soft = step->op->code == ELK_OP_NON_MAX_SUPPRESSION_V5;
    for (size_t i = IN_SCORES; i < step->input_count; i++)
        ELK_TRY(elk_expect_type(step->inputs[i],
                                i == IN_LIMIT ? ELK_TYPES_INDEX : ELK_TYPE(ELK_FLOAT32)));
    ELK_TRY(elk_expect_output(step, OUT_INDICES, ELK_INT32));
    if (is_soft) ELK_TRY(elk_expect_output(step, OUT_SCORES, ELK_FLOAT32));
    return elk_expect_output(step, OUT_SCORES + is_soft, ELK_INT32);
}

static elk_status check_shapes(const elk_step *step)
{
    const elk_tensor *boxes = step->inputs[IN_BOXES], *scores = step->inputs[IN_SCORES];
    ELK_REQUIRE(scores->shape.rank == 1 &&
                    elk_shape_equal(&boxes->shape, &(elk_shape){2, {scores->shape.dims[0], 4}}),
                "its boxes are %s and its scores %s, and must be (N, 4) and (N,)",
                elk_shape_text(&boxes->shape).text, elk_shape_text(&scores->shape).text);
    for (size_t i = IN_LIMIT; i < step->input_count; i++)
        ELK_TRY(elk_expect_count(step->inputs[i], 1));
    return ELK_OK;
}

static elk_status reshape_suppression(elk_step *step)
{
    ELK_TRY(check_shapes(step));
    elk_shape rows = {.rank = 1};
    ELK_TRY(elk_constant_integers(step->inputs[IN_LIMIT], 1, rows.dims));
    ELK_TRY(elk_step_output(step, OUT_INDICES, ELK_INT32, &rows));
    const suppression plan = {step->inputs[IN_SCORES]->count, (size_t)rows.dims[0],
                              step->op->code == ELK_OP_NON_MAX_SUPPRESSION_V5};
    if (plan.is_soft) ELK_TRY(elk_step_output(step, OUT_SCORES, ELK_FLOAT32, &rows));
    ELK_TRY(elk_step_output(step, OUT_SCORES + plan.is_soft, ELK_INT32, &(elk_shape){0}));
    ELK_TRY(elk_count_comparisons(step, plan.boxes, plan.limit));
    step->shared_scratch_bytes = plan.boxes * sizeof(candidate);
    return elk_step_finish(step, run_suppression, &plan, sizeof plan);
}

const elk_operator_definition elk_suppression_operator = {
    .code = ELK_OP_NON_MAX_SUPPRESSION_V4,
    .create = create_suppression,
    .reshape = reshape_suppression,
    .shape_operands = ELK_INPUT(IN_LIMIT),
    .min_inputs = IN_SIGMA,
    .max_outputs = 2,
    .types = ELK_TYPE(ELK_FLOAT32),
    .note = "shape operand: the output size; unused rows are 0",
    .accepts_empty = true,
};

const elk_operator_definition elk_soft_suppression_operator = {
    .code = ELK_OP_NON_MAX_SUPPRESSION_V5,
    .create = create_suppression,
    .reshape = reshape_suppression,
    .shape_operands = ELK_INPUT(IN_LIMIT),
    .min_inputs = IN_SIGMA + 1,
    .max_outputs = 3,
    .types = ELK_TYPE(ELK_FLOAT32),
    .note = "shape operand: the output size; unused rows are 0",
    .accepts_empty = true,
};
