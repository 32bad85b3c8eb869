/* ADD_N and CUMSUM, which add plain values in the reference's order. Integers wrap around. */
#include <string.h>

#include "graph/operators/arithmetic/numbers.h"
#include "graph/operators/arithmetic/prepare.h"
#include "graph/operators/arithmetic/split.h"

enum { FIELD_EXCLUSIVE, FIELD_REVERSE };

/* `sums` may be `a`. */
static void add(elk_dtype dtype, const void *a, const void *b, void *sums, size_t count)
{
    if (dtype == ELK_FLOAT32) {
        for (size_t i = 0; i < count; i++)
            ((float *)sums)[i] = ((const float *)a)[i] + ((const float *)b)[i];
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const uint64_t x = (uint64_t)elk_integer_at(a, dtype, i);
        elk_set_integer(sums, dtype, i, (int64_t)(x + (uint64_t)elk_integer_at(b, dtype, i)));
    }
}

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
        add(plan->dtype, term == 1 ? (const uint8_t *)run->inputs[0] + offset : sums,
            (const uint8_t *)run->inputs[term] + offset, sums, end - first);
    return NULL;
}

static elk_status run_total(const elk_run *run)
{
    const total *plan = run->parameters;
    return elk_split(run, plan->count, plan->terms, add_terms);
}

elk_status elk_prepare_add_n(elk_step *step)
{
    const elk_tensor *first = step->inputs[0];
    for (size_t i = 1; i < step->input_count; i++) {
        const elk_tensor *term = step->inputs[i];
        ELK_REQUIRE(term, "input %zu is left out", i);
        ELK_TRY(elk_expect_type(term, ELK_TYPE(first->dtype)));
        ELK_REQUIRE(elk_shape_equal(&term->shape, &first->shape),
                    "it adds the shapes %s and %s, which must be equal",
                    elk_shape_text(&first->shape).text, elk_shape_text(&term->shape).text);
    }
    ELK_TRY(elk_step_output(step, 0, first->dtype, &first->shape));
    const total plan = {first->dtype, step->input_count, first->count};
    return elk_step_finish(step, run_total, &plan, sizeof plan);
}

/* The tensor is (outer, length, inner), and the sums run along `length`. */
typedef struct running_sum {
    elk_dtype dtype;
    size_t outer, length, inner;
    bool is_exclusive, is_reversed;
} running_sum;

static elk_status run_running_sum(const elk_run *run)
{
    const running_sum *plan = run->parameters;
    const size_t bytes = plan->inner * elk_dtype_size(plan->dtype);
    for (size_t outer = 0; outer < plan->outer; outer++) {
        const uint8_t *input = (const uint8_t *)run->inputs[0] + outer * plan->length * bytes;
        uint8_t *output = (uint8_t *)run->outputs[0] + outer * plan->length * bytes;
        size_t last = plan->is_reversed ? (plan->length - 1) * bytes : 0;
        if (plan->is_exclusive)
            memset(output + last, 0, bytes);
        else
            memcpy(output + last, input + last, bytes);
        for (size_t i = 1; i < plan->length; i++) {
            const size_t next = plan->is_reversed ? last - bytes : last + bytes;
            add(plan->dtype, output + last, input + (plan->is_exclusive ? last : next),
                output + next, plan->inner);
            last = next;
        }
    }
    return ELK_OK;
}

elk_status elk_prepare_cumsum(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    const elk_shape *shape = &input->shape;
    int32_t given;
    int axis;
    ELK_TRY(elk_constant_integers(step->inputs[1], 1, &given));
    ELK_TRY(elk_resolve_axis(given, shape->rank, &axis));
    ELK_TRY(elk_step_output(step, 0, input->dtype, shape));
    const running_sum plan = {
        .dtype = input->dtype,
        .outer = elk_shape_product(shape, 0, axis),
        .length = (size_t)shape->dims[axis],
        .inner = elk_shape_product(shape, axis + 1, shape->rank),
        .is_exclusive = elk_table_bool(step->options, FIELD_EXCLUSIVE, false),
        .is_reversed = elk_table_bool(step->options, FIELD_REVERSE, false),
    };
    return elk_step_finish(step, run_running_sum, &plan, sizeof plan);
}
