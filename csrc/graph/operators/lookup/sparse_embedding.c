/* EMBEDDING_LOOKUP_SPARSE: for each row of a sparse tensor of ids, a weighted sum of embeddings. */
#include <math.h>

#include "graph/operators/lookup/lookup.h"

enum { IN_IDS, IN_INDICES, IN_DENSE_SHAPE, IN_WEIGHTS, IN_TABLE };
enum { FIELD_COMBINER };
enum { COMBINER_SUM, COMBINER_MEAN, COMBINER_SQRTN };

typedef struct sparse_embedding {
    elk_shape dense; /* of the sparse tensor */
    size_t entries, table_rows, length, output_bytes;
    int combiner;
} sparse_embedding;

/* The entries that have gone into one row of the output, one after another. */
typedef struct bag {
    float *sums;
    float weights, squares;
} bag;

static elk_status locate(const elk_run *run, size_t entry, float **out_sums)
{
    const sparse_embedding *plan = run->parameters;
    const int32_t *index =
        (const int32_t *)run->inputs[IN_INDICES] + entry * (size_t)plan->dense.rank;
    size_t row = 0;
    for (int axis = 0; axis < plan->dense.rank - 1; axis++) {
        const int32_t size = plan->dense.dims[axis];
        if (index[axis] < 0 || index[axis] >= size)
            return elk_fail(ELK_INVALID_ARGUMENT, "index %d is out of range for a size of %d",
                            index[axis], size);
        row = row * (size_t)size + (size_t)index[axis];
    }
    *out_sums = (float *)run->outputs[0] + row * plan->length;
    return ELK_OK;
}

/* These two loops are ones that compilers vectorise. */
static void add_to_bag(bag *open, const float *restrict embedding, float weight, size_t length)
{
    float *restrict sums = open->sums;
    for (size_t i = 0; i < length; i++) sums[i] += embedding[i] * weight;
    open->weights += weight;
    open->squares += weight * weight;
}

static void close_bag(const sparse_embedding *plan, bag full)
{
    if (!full.sums || plan->combiner == COMBINER_SUM) return;
    const float divisor = plan->combiner == COMBINER_MEAN ? full.weights : sqrtf(full.squares);
    for (size_t i = 0; i < plan->length; i++) full.sums[i] /= divisor;
}

static elk_status run_embedding(const elk_run *run)
{
    const sparse_embedding *plan = run->parameters;
    const int32_t *ids = run->inputs[IN_IDS];
    const float *weights = run->inputs[IN_WEIGHTS], *table = run->inputs[IN_TABLE];
    memset(run->outputs[0], 0, plan->output_bytes);
    bag open = {0};
    for (size_t entry = 0; entry < plan->entries; entry++) {
        if (ids[entry] < 0 || (size_t)ids[entry] >= plan->table_rows)
            return elk_fail(ELK_INVALID_ARGUMENT, "id %d is out of range for a table of %zu rows",
                            ids[entry], plan->table_rows);
        float *sums;
        ELK_TRY(locate(run, entry, &sums));
        if (entry == 0 || sums != open.sums) {
            close_bag(plan, open);
            open = (bag){.sums = sums};
        }
        add_to_bag(&open, table + (size_t)ids[entry] * plan->length, weights[entry], plan->length);
    }
    close_bag(plan, open);
    return ELK_OK;
}

static elk_status create_embedding(elk_step *step)
{
    const sparse_embedding plan = {.combiner =
                                       elk_table_int8(step->options, FIELD_COMBINER, COMBINER_SUM)};
    ELK_REQUIRE(plan.combiner >= COMBINER_SUM && plan.combiner <= COMBINER_SQRTN,
                "the combiner is number %d, and must be SUM, MEAN or SQRTN", plan.combiner);
    for (int i = IN_IDS; i <= IN_WEIGHTS; i++)
        ELK_TRY(
            elk_expect_type(step->inputs[i], ELK_TYPE(i == IN_WEIGHTS ? ELK_FLOAT32 : ELK_INT32)));
    ELK_TRY(elk_expect_output(step, 0, ELK_FLOAT32));
    return elk_step_keep(step, &plan, sizeof plan);
}

static elk_status check_sparse_tensor(const elk_step *step, sparse_embedding *plan)
{
    const elk_tensor *ids = step->inputs[IN_IDS], *indices = step->inputs[IN_INDICES];
    ELK_TRY(elk_expect_rank(ids, 1, 1));
    ELK_TRY(elk_expect_count(step->inputs[IN_WEIGHTS], ids->count));
    ELK_TRY(elk_constant_shape(step->inputs[IN_DENSE_SHAPE], &plan->dense));
    ELK_REQUIRE(plan->dense.rank > 0, "its dense shape is empty");
    const elk_shape wanted = {2, {ids->shape.dims[0], plan->dense.rank}};
    ELK_REQUIRE(elk_shape_equal(&indices->shape, &wanted), "its indices are %s, and must be %s",
                elk_shape_text(&indices->shape).text, elk_shape_text(&wanted).text);
    plan->entries = ids->count;
    return ELK_OK;
}

static elk_status reshape_embedding(elk_step *step)
{
    sparse_embedding plan = *(const sparse_embedding *)step->created;
    const elk_shape *table = &step->inputs[IN_TABLE]->shape;
    ELK_TRY(check_sparse_tensor(step, &plan));
    ELK_TRY(elk_expect_rank(step->inputs[IN_TABLE], 2, ELK_MAX_RANK));
    elk_shape shape = plan.dense;
    shape.rank--;
    for (int axis = 1; axis < table->rank; axis++)
        ELK_TRY(elk_insert_dimension(&shape, shape.rank, table->dims[axis]));
    ELK_TRY(elk_step_output(step, 0, ELK_FLOAT32, &shape));
    plan.table_rows = (size_t)table->dims[0];
    plan.length = elk_shape_product(table, 1, table->rank);
    plan.output_bytes = step->outputs[0]->bytes;
    if (plan.output_bytes)
        step->multiply_adds = step->other_work = (uint64_t)plan.entries * plan.length;
    return elk_step_finish(step, run_embedding, &plan, sizeof plan);
}

const elk_operator_definition elk_sparse_embedding_operator = {
    .code = ELK_OP_EMBEDDING_LOOKUP_SPARSE,
    .create = create_embedding,
    .reshape = reshape_embedding,
    .shape_operands = ELK_INPUT(IN_DENSE_SHAPE),
    .min_inputs = 5,
    .types = ELK_TYPE(ELK_FLOAT32),
    .typed_input = IN_TABLE,
    .note = "shape operand: the dense shape",
    .accepts_empty = true,
};
