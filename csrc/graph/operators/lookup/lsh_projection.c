/* LSH_PROJECTION: a locality-sensitive hash of the input's rows. For each seed, a bit is the sign
 * of a weighted sum of the fingerprints of that seed joined to each row. */
#include "format/string_copy.h"
#include "graph/operators/lookup/fingerprint.h"
#include "graph/operators/lookup/lookup.h"

enum { IN_SEEDS, IN_ROWS, IN_WEIGHTS };
enum { FIELD_TYPE };
enum { TYPE_SPARSE = 1, TYPE_DENSE };

/* What a fingerprint costs beyond reading its bytes. */
enum { WORK_OF_A_FINGERPRINT = 16 };

/* Scratch memory is sized before the strings are known. */
enum { MAX_STRING_ROW_BYTES = 1 << 14 };

typedef struct projection {
    size_t functions, bits, rows;
    size_t row_bytes;    /* for strings, the most */
    size_t string_count; /* 0 for numbers */
    bool is_sparse;
} projection;

/* LiteRT cuts a string tensor's storage into equal rows, whatever is in them. That storage is a
 * list of int32 (the count, and where each string starts and the last ends) and then the text. */
typedef struct string_storage {
    const elk_string *strings;
    size_t count, next_piece;
    uint32_t number;
    elk_string unread; /* of the current piece */
} string_storage;

static void take_piece(string_storage *storage)
{
    const size_t piece = storage->next_piece++, numbers = storage->count + 2;
    if (piece >= numbers) {
        storage->unread = storage->strings[piece - numbers];
        return;
    }
    storage->number = (uint32_t)(piece == 0   ? storage->count
                                 : piece == 1 ? numbers * sizeof storage->number
                                              : storage->number + storage->strings[piece - 2].size);
    storage->unread = (elk_string){(const char *)&storage->number, sizeof storage->number};
}

static void read_storage(string_storage *storage, uint8_t *to, size_t size)
{
    while (size) {
        while (storage->unread.size == 0) take_piece(storage);
        const size_t taken = elk_min_size(size, storage->unread.size);
        memcpy(to, storage->unread.data, taken);
        storage->unread = (elk_string){storage->unread.data + taken, storage->unread.size - taken};
        to += taken;
        size -= taken;
    }
}

static elk_status measure_string_rows(const elk_run *run, size_t *out_bytes)
{
    const projection *plan = run->parameters;
    const size_t text = elk_strings_size(run->inputs[IN_ROWS], plan->string_count);
    const uint64_t bytes = (uint64_t)text + (plan->string_count + 2) * sizeof(int32_t);
    if (text > ELK_MAX_TENSOR_BYTES || bytes / plan->rows > MAX_STRING_ROW_BYTES)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "its strings take more than the limit of %d bytes a row",
                        MAX_STRING_ROW_BYTES);
    *out_bytes = (size_t)(bytes / plan->rows);
    return ELK_OK;
}

/* A sparse result has one number for each function, in a range of its own. */
static void write_bits(const projection *plan, const double *sums, uint32_t *output)
{
    for (size_t function = 0; function < plan->functions; function++) {
        uint32_t number = (uint32_t)function;
        for (size_t bit = 0; bit < plan->bits; bit++, sums++) {
            number = number << 1 | (*sums > 0);
            if (!plan->is_sparse) *output++ = *sums > 0;
        }
        if (plan->is_sparse) *output++ = number;
    }
}

static elk_status run_projection(const elk_run *run)
{
    const projection *plan = run->parameters;
    const float *seeds = run->inputs[IN_SEEDS], *weights = run->inputs[IN_WEIGHTS];
    const size_t seed_count = plan->functions * plan->bits;
    size_t row_bytes = plan->row_bytes;
    if (plan->string_count) ELK_TRY(measure_string_rows(run, &row_bytes));
    string_storage storage = {.strings = run->inputs[IN_ROWS], .count = plan->string_count};

    double *sums = memset(run->shared_scratch, 0, seed_count * sizeof *sums);
    uint8_t *key = (uint8_t *)(sums + seed_count), *row = key + sizeof *seeds;
    for (size_t i = 0; i < plan->rows; i++) {
        if (plan->string_count)
            read_storage(&storage, row, row_bytes);
        else
            memcpy(row, (const uint8_t *)run->inputs[IN_ROWS] + i * row_bytes, row_bytes);
        for (size_t seed = 0; seed < seed_count; seed++) {
            memcpy(key, &seeds[seed], sizeof *seeds);
            const int64_t hash = (int64_t)elk_fingerprint(key, sizeof *seeds + row_bytes);
            sums[seed] += (weights ? weights[i] : 1) * (double)hash;
        }
    }
    write_bits(plan, sums, run->outputs[0]);
    return ELK_OK;
}

static elk_status create_projection(elk_step *step)
{
    const int type = elk_table_int8(step->options, FIELD_TYPE, 0);
    ELK_REQUIRE(type == TYPE_SPARSE || type == TYPE_DENSE,
                "its type is number %d, and must be SPARSE or DENSE", type);
    ELK_SUPPORT(!step->inputs[IN_ROWS]->narrow_bits, "input '%s' has several values in a byte",
                step->inputs[IN_ROWS]->name);
    ELK_TRY(elk_expect_type(step->inputs[IN_SEEDS], ELK_TYPE(ELK_FLOAT32)));
    if (step->inputs[IN_WEIGHTS])
        ELK_TRY(elk_expect_type(step->inputs[IN_WEIGHTS], ELK_TYPE(ELK_FLOAT32)));
    ELK_TRY(elk_expect_output(step, 0, ELK_INT32));
    const projection plan = {.is_sparse = type == TYPE_SPARSE};
    return elk_step_keep(step, &plan, sizeof plan);
}

static elk_status read_shapes(const elk_step *step, projection *plan)
{
    const elk_tensor *seeds = step->inputs[IN_SEEDS], *rows = step->inputs[IN_ROWS];
    ELK_TRY(elk_expect_rank(seeds, 2, 2));
    ELK_TRY(elk_expect_rank(rows, 1, ELK_MAX_RANK));
    plan->functions = (size_t)seeds->shape.dims[0];
    plan->bits = (size_t)seeds->shape.dims[1];
    plan->rows = (size_t)rows->shape.dims[0];
    ELK_REQUIRE(plan->bits <= 32 &&
                    (!plan->is_sparse || plan->functions <= UINT64_C(1) << (32 - plan->bits)),
                "the results of %zu hash functions of %zu bits do not fit 32 bits", plan->functions,
                plan->bits);
    plan->string_count = rows->dtype == ELK_STRING ? rows->count : 0;
    plan->row_bytes = plan->string_count ? MAX_STRING_ROW_BYTES : rows->bytes / plan->rows;
    return step->inputs[IN_WEIGHTS] ? elk_expect_count(step->inputs[IN_WEIGHTS], plan->rows)
                                    : ELK_OK;
}

static elk_status reshape_projection(elk_step *step)
{
    projection plan = *(const projection *)step->created;
    ELK_TRY(read_shapes(step, &plan));
    const size_t seeds = step->inputs[IN_SEEDS]->count;
    const elk_shape shape = {1, {(int32_t)(plan.is_sparse ? plan.functions : seeds)}};
    ELK_TRY(elk_step_output(step, 0, ELK_INT32, &shape));
    const size_t words = WORK_OF_A_FINGERPRINT + plan.row_bytes / sizeof(uint64_t);
    const double work = (double)seeds * (double)plan.rows * (double)words;
    ELK_SUPPORT(work <= (double)ELK_MAX_MULTIPLY_ADDS,
                "it takes as long as %.0f multiply-adds, and the limit is %.0f", work,
                (double)ELK_MAX_MULTIPLY_ADDS);
    step->other_work = (uint64_t)work;
    step->shared_scratch_bytes = seeds * sizeof(double) + sizeof(float) + plan.row_bytes;
    return elk_step_finish(step, run_projection, &plan, sizeof plan);
}

const elk_operator_definition elk_lsh_projection_operator = {
    .code = ELK_OP_LSH_PROJECTION,
    .create = create_projection,
    .reshape = reshape_projection,
    .min_inputs = 2,
    .max_inputs = 3,
    .types = ELK_TYPES_ALL,
    .typed_input = IN_ROWS,
};
