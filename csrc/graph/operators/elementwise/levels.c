/* BUCKETIZE and FAKE_QUANT, which sort values into the levels that their options give. */
#include "graph/operators/elementwise/elementwise.h"
#include "graph/operators/elementwise/mapping.h"

enum { BUCKETIZE_FIELD_BOUNDARIES = 0 };
enum { FIELD_MIN, FIELD_MAX, FIELD_BITS, FIELD_NARROW_RANGE };

typedef struct buckets {
    const float *boundaries;
    size_t count;
} buckets;

/* How many boundaries the value is not below. */
static int32_t bucket_of(buckets all, double value)
{
    size_t first = 0;
    for (size_t left = all.count; left > 0; left /= 2) {
        const size_t is_past = !(value < all.boundaries[first + (left - 1) / 2]);
        first += (left + 1) / 2 & -is_past; /* a branch would be mispredicted */
    }
    return (int32_t)first;
}

static const char *bucketize(const elk_block *block)
{
    const buckets all = *(const buckets *)block->parameters;
    int32_t *output = block->output;
    if (block->input_type == ELK_FLOAT64) {
        const double *input = block->inputs[0];
        for (size_t i = 0; i < block->count; i++) output[i] = bucket_of(all, input[i]);
        return NULL;
    }
    /* As in the reference, an integer is rounded to float32 first. */
    elk_block_buffer input;
    elk_convert(block->kernels, block->input_type, block->inputs[0], ELK_FLOAT32, &input,
                block->count);
    for (size_t i = 0; i < block->count; i++) output[i] = bucket_of(all, input.floats[i]);
    return NULL;
}

elk_status elk_create_bucketize(elk_step *step)
{
    const elk_vector listed =
        elk_table_vector(step->options, BUCKETIZE_FIELD_BOUNDARIES, sizeof(float));
    float *boundaries = elk_step_allocate(step, listed.count, sizeof *boundaries);
    if (!boundaries) return elk_out_of_memory();
    for (size_t i = 0; i < listed.count; i++) {
        boundaries[i] = elk_vector_float(listed, i);
        ELK_REQUIRE(boundaries[i] >= boundaries[i ? i - 1 : 0],
                    "boundary %zu is %g, and the boundaries must be numbers in rising order", i,
                    (double)boundaries[i]);
    }
    const buckets all = {boundaries, listed.count};
    return elk_map(step, ELK_INT32, bucketize, &all, sizeof all);
}

/* Adding this to a positive float, and truncating, rounds it with ties going up. */
#define ALMOST_HALF 0x1.fffffep-2f

typedef struct grid {
    float low, high, step, steps_per_unit;
} grid;

/* NaN gives the lowest level. */
static const char *snap_to_grid(const elk_block *block)
{
    const grid to = *(const grid *)block->parameters;
    const float *input = block->inputs[0];
    float *output = block->output;
    const size_t count = block->count;

    /* In two loops, which compilers vectorize. */
    for (size_t i = 0; i < count; i++) {
        const float raised = input[i] > to.low ? input[i] : to.low;
        output[i] = raised < to.high ? raised : to.high;
    }
    for (size_t i = 0; i < count; i++) {
        const int32_t level = (int32_t)((output[i] - to.low) * to.steps_per_unit + ALMOST_HALF);
        output[i] = (float)level * to.step + to.low;
    }
    return NULL;
}

elk_status elk_create_fake_quant(elk_step *step)
{
    const float low = elk_table_float(step->options, FIELD_MIN, 0);
    const float high = elk_table_float(step->options, FIELD_MAX, 0);
    const int32_t bits = elk_table_int32(step->options, FIELD_BITS, 0);
    ELK_REQUIRE(bits >= 1 && bits <= FLT_MANT_DIG, "num_bits is %d, and must be from 1 to %d", bits,
                FLT_MANT_DIG);
    ELK_SUPPORT(!elk_table_bool(step->options, FIELD_NARROW_RANGE, false),
                "narrow_range is set, which is for weights that the converter should have folded");

    /* The range is moved so that zero is one of its levels. */
    const float last = (float)((1 << bits) - 1), size = (high - low) / last;
    const float zero = roundf(elk_clamp_float(-low / size, 0, last));
    const grid to = {(0 - zero) * size, (last - zero) * size, size, 1 / size};
    ELK_REQUIRE(size > 0 && isfinite((to.high - to.low) * to.steps_per_unit),
                "the range is from %g to %g, and must be finite and not empty", (double)low,
                (double)high);
    return elk_map(step, ELK_FLOAT32, snap_to_grid, &to, sizeof to);
}
