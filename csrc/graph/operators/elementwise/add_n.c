/* ADD_N: the sum of several tensors, added in order. Integers wrap around. */
#include "graph/operators/elementwise/elementwise.h"
#include "graph/operators/numbers.h"
#include "graph/operators/operands.h"
#include "graph/operators/parallel.h"

typedef struct total {
    elk_dtype dtype;
    size_t terms, count;
} total;

static const char *add_terms(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const total *plan = run->parameters;
    const size_t offset = first * elk_dtype_size(plan->dtype);
    uint8_t *sums = (uint8_t *)run->outputs[0] + offset;
    for (size_t term = 1; term < plan->terms; term++)
        elk_add_values(plan->dtype, term == 1 ? (const uint8_t *)run->inputs[0] + offset : sums,
                       (const uint8_t *)run->inputs[term] + offset, sums, end - first);
    return NULL;
}

static elk_status run_total(const elk_run *run)
{
    const total *plan = run->parameters;
    return elk_parallel_for(run, plan->count, plan->terms, add_terms);
}

elk_status elk_create_add_n(elk_step *step)
{
    for (size_t i = 1; i < step->input_count; i++) {
        ELK_REQUIRE(step->inputs[i], "input %zu is left out", i);
        ELK_TRY(elk_expect_type(step->inputs[i], ELK_TYPE(step->inputs[0]->dtype)));
    }
    return elk_expect_type_kept(step, 0);
}

elk_status elk_reshape_add_n(elk_step *step)
{
    const elk_tensor *first = step->inputs[0];
    for (size_t i = 1; i < step->input_count; i++) {
        const elk_tensor *term = step->inputs[i];
        ELK_REQUIRE(elk_shape_equal(&term->shape, &first->shape),
                    "it adds the shapes %s and %s, which must be equal",
                    elk_shape_text(&first->shape).text, elk_shape_text(&term->shape).text);
    }
    ELK_TRY(elk_step_output(step, 0, first->dtype, &first->shape));
    const total plan = {first->dtype, step->input_count, first->count};
    return elk_step_finish(step, run_total, &plan, sizeof plan);
}
