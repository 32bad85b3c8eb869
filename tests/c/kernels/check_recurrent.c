/* Checks of the recurrent kernels. Inputs have only the slack that is promised, and outputs none.
 */
#include "base/memory.h"
#include "harness.h"

enum { CASES = 150, SLACK = 64, TIMED_SIZE = 256 };

typedef enum weight_type { REAL, SIGNED, UNSIGNED, WEIGHT_TYPES } weight_type;

typedef struct product_call {
    elk_dot_products products;
    weight_type type;
    uint8_t zero_point;
} product_call;

static size_t pick_count(harness *h, int most)
{
    return (size_t)random_between(&h->random, 1, most);
}

static void *copy_of(const void *data, size_t bytes)
{
    void *copy = malloc(bytes);
    CHECK(copy);
    return memcpy(copy, data, bytes);
}

/* Small whole numbers, whose sums are exact in any order. The slack is NaN. */
static float *whole_floats(harness *h, size_t count, size_t slack)
{
    float *values = harness_random_floats(h, count + slack, -50, 50);
    for (size_t i = 0; i < count + slack; i++) values[i] = i < count ? floorf(values[i]) : NAN;
    return values;
}

static void multiply(const elk_kernels *kernels, void *context)
{
    const product_call *c = context;
    if (c->type == REAL) kernels->recurrent.dot_floats(&c->products);
    if (c->type == SIGNED) kernels->recurrent.dot_int8(&c->products);
    if (c->type == UNSIGNED) kernels->recurrent.dot_uint8(&c->products, c->zero_point);
}

/* Times it too, if it has a name. */
static void check_product(harness *h, weight_type type, size_t rows, size_t depth, size_t count,
                          const char *name)
{
    const bool is_real = type == REAL;
    const size_t used = depth * (is_real ? sizeof(float) : sizeof(int16_t));
    const size_t padded = elk_round_up(used, ELK_DOT_PADDING), stride = rows + pick_count(h, 3) - 1;
    const size_t sum_count = (count - 1) * stride + rows, sum_bytes = sum_count * sizeof(float);
    void *weights = is_real ? whole_floats(h, rows * depth, SLACK / sizeof(float))
                            : harness_random_bytes(h, rows * depth + SLACK);
    uint8_t *vectors = is_real ? (void *)whole_floats(h, count * padded / sizeof(float), 0)
                               : harness_random_bytes(h, count * padded);
    for (size_t v = 0; v < count; v++) memset(vectors + v * padded + used, 0, padded - used);
    void *wanted = is_real ? whole_floats(h, sum_count, 0) : harness_random_bytes(h, sum_bytes);
    void *got = copy_of(wanted, sum_bytes);

    product_call c = {{weights, rows, depth, vectors, count, padded, wanted, stride},
                      type,
                      (uint8_t)random_next(&h->random)};
    multiply(&h->reference, &c);
    c.products.sums = got;
    multiply(&h->tested, &c);
    harness_compare(h, got, wanted, sum_bytes, "dot products of type %d: %zu by %zu, %zu vectors",
                    (int)type, rows, depth, count);
    if (name) harness_time(h, name, (double)(rows * depth * count), multiply, &c);
    free(got);
    free(wanted);
    free(vectors);
    free(weights);
}

/* Every level shares these loops, so they are held to elk_rescale() itself. */
static void check_rescaling(harness *h)
{
    const size_t count = pick_count(h, 100);
    const elk_multiplier factor = {
        pick_count(h, 4) == 1 ? 1 << 30 : (int32_t)random_between(&h->random, 1 << 30, INT32_MAX),
        (int32_t)random_between(&h->random, -31, pick_count(h, 4) == 1 ? 31 : 0)};
    int32_t *sums = harness_random_bytes(h, count * sizeof *sums);
    int16_t *words = harness_random_bytes(h, count * sizeof *words);
    for (size_t i = 0; i < count; i++) sums[i] >>= pick_count(h, 32) - 1;
    int32_t *wanted_sums = copy_of(sums, count * sizeof *sums);
    int16_t *wanted_words = copy_of(words, count * sizeof *words);
    for (size_t i = 0; i < count; i++) {
        wanted_sums[i] = elk_rescale(sums[i], factor);
        wanted_words[i] =
            (int16_t)elk_clamp((int64_t)words[i] + wanted_sums[i], INT16_MIN, INT16_MAX);
    }
    h->tested.recurrent.add_rescaled(factor, sums, words, count);
    h->tested.recurrent.rescale(factor, sums, count);
    harness_compare(h, words, wanted_words, count * sizeof *words, "add_rescaled of %zu", count);
    harness_compare(h, sums, wanted_sums, count * sizeof *sums, "rescale of %zu", count);
    free(wanted_words);
    free(wanted_sums);
    free(words);
    free(sums);
}

static void check_quantizing(harness *h, bool is_asymmetric)
{
    const size_t count = pick_count(h, 100), bytes = count * sizeof(int16_t);
    const float low = (float)random_between(&h->random, -9, 3);
    float *reals = pick_count(h, 8) == 1 ? harness_random_bytes(h, count * sizeof *reals)
                                         : harness_random_floats(h, count, low, low + 5);
    int16_t *got = harness_random_bytes(h, bytes), *wanted = harness_random_bytes(h, bytes);
    const float scale = h->tested.recurrent.quantize_to_range(reals, count, is_asymmetric, got);
    const float wanted_scale =
        h->reference.recurrent.quantize_to_range(reals, count, is_asymmetric, wanted);
    harness_compare(h, &scale, &wanted_scale, sizeof scale, "the scale of %zu reals", count);
    harness_compare(h, got, wanted, bytes, "quantize_to_range of %zu", count);
    free(wanted);
    free(got);
    free(reals);
}

void check_recurrent(harness *h)
{
    for (int i = 0; i < CASES; i++) {
        const size_t rows = pick_count(h, 21), depth = pick_count(h, 100);
        check_product(h, (weight_type)(i % WEIGHT_TYPES), rows, depth,
                      i % 2 ? 1 : pick_count(h, 10), NULL);
        check_rescaling(h);
        check_quantizing(h, i % 2);
    }
    check_product(h, REAL, TIMED_SIZE, TIMED_SIZE, 1, "dot_floats, 1 vector");
    check_product(h, REAL, TIMED_SIZE, TIMED_SIZE, 8, "dot_floats, 8 vectors");
    check_product(h, SIGNED, TIMED_SIZE, TIMED_SIZE, 1, "dot_int8, 1 vector");
    check_product(h, SIGNED, TIMED_SIZE, TIMED_SIZE, 8, "dot_int8, 8 vectors");
}
