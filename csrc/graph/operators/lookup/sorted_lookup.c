/* HASHTABLE_LOOKUP: the rows of a table, by a binary search of its sorted keys. */
#include "graph/operators/lookup/lookup.h"
#include "graph/operators/parallel.h"

enum { IN_WANTED, IN_KEYS, IN_ROWS };
enum { OUT_ROWS, OUT_HITS };

/* A search reads at most this many keys. */
enum { SEARCH_STEPS = 32 };

typedef struct sorted_lookup {
    size_t wanted, keys, row_bytes;
} sorted_lookup;

/* The first match, or `count` if there is none. */
static size_t search(const int32_t *keys, size_t count, int32_t wanted)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (keys[middle] < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && keys[low] == wanted ? low : count;
}

static const char *copy_rows(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const sorted_lookup *plan = run->parameters;
    const int32_t *wanted = run->inputs[IN_WANTED];
    const uint8_t *rows = run->inputs[IN_ROWS];
    uint8_t *hits = run->outputs[OUT_HITS];
    for (size_t i = first; i < end; i++) {
        const size_t row = search(run->inputs[IN_KEYS], plan->keys, wanted[i]);
        uint8_t *output = (uint8_t *)run->outputs[OUT_ROWS] + i * plan->row_bytes;
        hits[i] = row < plan->keys;
        if (hits[i])
            memcpy(output, rows + row * plan->row_bytes, plan->row_bytes);
        else
            memset(output, 0, plan->row_bytes);
    }
    return NULL;
}

static elk_status run_lookup(const elk_run *run)
{
    const sorted_lookup *plan = run->parameters;
    return elk_parallel_for(run, plan->wanted, SEARCH_STEPS + plan->row_bytes / sizeof(float),
                            copy_rows);
}

static elk_status create_lookup(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[IN_WANTED], ELK_TYPE(ELK_INT32)));
    ELK_TRY(elk_expect_type(step->inputs[IN_KEYS], ELK_TYPE(ELK_INT32)));
    ELK_TRY(elk_expect_output(step, OUT_ROWS, step->inputs[IN_ROWS]->dtype));
    return elk_expect_output(step, OUT_HITS, ELK_UINT8);
}

static elk_status reshape_lookup(elk_step *step)
{
    const elk_tensor *wanted = step->inputs[IN_WANTED], *keys = step->inputs[IN_KEYS];
    const elk_tensor *rows = step->inputs[IN_ROWS];
    ELK_TRY(elk_expect_rank(wanted, 1, 1));
    ELK_TRY(elk_expect_rank(keys, 1, 1));
    ELK_TRY(elk_expect_rank(rows, 1, ELK_MAX_RANK));
    ELK_TRY(elk_expect_count(keys, (uint64_t)rows->shape.dims[0]));
    elk_shape shape = rows->shape;
    shape.dims[0] = wanted->shape.dims[0];
    ELK_TRY(elk_step_output(step, OUT_ROWS, rows->dtype, &shape));
    ELK_TRY(elk_step_output(step, OUT_HITS, ELK_UINT8, &wanted->shape));
    const sorted_lookup plan = {wanted->count, keys->count,
                                elk_shape_product(&shape, 1, shape.rank) *
                                    elk_dtype_size(rows->dtype)};
    step->other_work = (uint64_t)SEARCH_STEPS * wanted->count;
    return elk_step_finish(step, run_lookup, &plan, sizeof plan);
}

const elk_operator_definition elk_sorted_lookup_operator = {
    .code = ELK_OP_HASHTABLE_LOOKUP,
    .create = create_lookup,
    .reshape = reshape_lookup,
    .min_inputs = 3,
    .max_outputs = 2,
    .types = ELK_TYPES_ALL,
    .typed_input = IN_ROWS,
    .note = "int32 keys, in ascending order",
    .accepts_empty = true,
};
