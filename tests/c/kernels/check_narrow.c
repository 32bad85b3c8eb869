/* Holds the kernels for packed weights to their definitions in narrow.h, written out plainly.
 * Scales are powers of two, so that the sums are exact in any order. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

enum { CASES = 150, SLACK_FLOATS = 16 };

typedef struct narrow_case {
    elk_narrow_format format;
    elk_narrow_product product;
    size_t panel_columns, block_weights, block_bytes; /* the last for a whole panel */
    uint8_t *panel;
    int8_t *input;
    elk_block_terms *block_terms;
    elk_row_terms *row_terms;
    float *biases, *output;
} narrow_case;

static int between(harness *h, int low, int high)
{
    return (int)random_between(&h->random, low, high);
}

static uint8_t *block_of(const narrow_case *c, size_t block)
{
    return c->panel + c->panel_columns * ELK_WEIGHT_SUM_BYTES + block * c->block_bytes;
}

static uint8_t *steps_of(const narrow_case *c, size_t block)
{
    return block_of(c, block) + c->panel_columns * elk_narrow_header_bytes(&c->format);
}

static float *zero_points_of(const narrow_case *c, size_t block)
{
    return (float *)steps_of(c, block) - c->panel_columns;
}

static void fill_panel(harness *h, narrow_case *c)
{
    enum { ONE_SHORT_EXPONENT = 1 << (23 - ELK_SHORT_SCALE_SHIFT) };
    for (size_t column = 0; column < c->panel_columns; column++) {
        ((float *)c->panel)[column] = between(h, -99, 99);
        for (size_t block = 0; block < c->format.blocks; block++) {
            const int exponent = between(h, 0, 1);
            if (c->format.has_short_scales)
                ((uint16_t *)block_of(c, block))[column] = exponent * ONE_SHORT_EXPONENT;
            else
                ((float *)block_of(c, block))[column] = ldexpf(1, exponent);
            if (c->format.has_zero_points) zero_points_of(c, block)[column] = between(h, -8, 8);
        }
    }
}

static void make_case(harness *h, narrow_case *c, size_t rows, size_t columns)
{
    enum { BITS_OF_ONE = 0x3F800000 };
    elk_narrow_format *format = &c->format;
    format->scale_base = BITS_OF_ONE;
    c->panel_columns = h->tested.narrow.panel_columns;
    c->block_weights = format->block_steps * elk_narrow_step_weights(format);
    c->block_bytes = c->panel_columns * (elk_narrow_header_bytes(format) + 4 * format->block_steps);
    c->panel = harness_random_bytes(h, c->panel_columns * ELK_WEIGHT_SUM_BYTES +
                                           format->blocks * c->block_bytes);
    fill_panel(h, c);
    c->input = harness_random_bytes(h, rows * format->blocks * c->block_weights);
    c->block_terms = harness_random_bytes(h, rows * format->blocks * sizeof *c->block_terms);
    for (size_t i = 0; i < rows * format->blocks; i++)
        c->block_terms[i] =
            (elk_block_terms){between(h, -999, 999), between(h, -99, 99), (float)between(h, 1, 2)};
    c->row_terms = harness_random_bytes(h, rows * sizeof *c->row_terms);
    for (size_t i = 0; i < rows; i++)
        c->row_terms[i] = (elk_row_terms){ldexpf(1, between(h, -9, 0)), between(h, -128, 127)};
    c->biases = harness_random_floats(h, columns + SLACK_FLOATS, -9, 9);
    c->output = harness_random_floats(h, rows * columns, 0, 1);
    c->product = (elk_narrow_product){.format = format,
                                      .panel = c->panel,
                                      .rows = rows,
                                      .columns = columns,
                                      .input = c->input,
                                      .block_terms = c->block_terms,
                                      .row_terms = c->row_terms,
                                      .low = -INFINITY,
                                      .high = INFINITY,
                                      .output = c->output,
                                      .output_stride = columns};
}

static void free_case(narrow_case *c)
{
    void *all[] = {c->panel, c->input, c->block_terms, c->row_terms, c->biases, c->output};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) free(all[i]);
}

static double total_of(const narrow_case *c, size_t row, size_t column, bool has_factors)
{
    const elk_narrow_format *format = &c->format;
    const size_t per_step = elk_narrow_step_weights(format);
    double total = 0;
    for (size_t block = 0; block < format->blocks; block++) {
        const elk_block_terms *terms = &c->block_terms[row * format->blocks + block];
        const int8_t *input = c->input + (row * format->blocks + block) * c->block_weights;
        double sum = terms->start;
        for (size_t k = 0; k < c->block_weights; k++) {
            const uint8_t byte =
                steps_of(c, block)[(k / per_step * c->panel_columns + column) * 4 + k % 4];
            sum += input[k] * (byte >> k % per_step / 4 * format->bits & ((1 << format->bits) - 1));
        }
        if (format->has_zero_points) sum -= (double)zero_points_of(c, block)[column] * terms->sum;
        const double scale = format->has_short_scales
                                 ? ((const uint16_t *)block_of(c, block))[column] ? 2 : 1
                                 : ((const float *)block_of(c, block))[column];
        total += scale * (has_factors ? terms->factor : 1) * sum;
    }
    return total;
}

static void compare_products(harness *h, const narrow_case *c)
{
    const elk_narrow_product *p = &c->product;
    h->tested.narrow.product(p);
    for (size_t i = 0; i < p->rows * p->columns; i++) {
        const size_t row = i / p->columns, column = i % p->columns;
        const double total = total_of(c, row, column, p->has_factors) -
                             p->row_terms[row].zero_point * ((const float *)c->panel)[column];
        const float sum =
            (float)total * p->row_terms[row].scale + (p->biases ? p->biases[column] : 0);
        const float wanted = fminf(fmaxf(sum, p->low), p->high);
        harness_compare(h, &c->output[i], &wanted, sizeof wanted, "product, row %zu, column %zu",
                        row, column);
    }
    double totals[ELK_MAX_PANEL_COLUMNS];
    h->tested.narrow.precise_totals(p, totals);
    for (size_t column = 0; column < c->panel_columns; column++) {
        const double wanted = total_of(c, 0, column, false);
        harness_compare(h, &totals[column], &wanted, sizeof wanted, "total of column %zu", column);
    }
}

static void check_product(harness *h, bool is_extreme)
{
    narrow_case c = {.format = {.bits = between(h, 0, 1) ? 4 : 2,
                                .blocks = (size_t)between(h, 1, 3),
                                .block_steps = (size_t)between(h, 1, 19),
                                .has_zero_points = between(h, 0, 1),
                                .has_short_scales = between(h, 0, 1)}};
    make_case(h, &c, (size_t)between(h, 1, 15),
              (size_t)between(h, 1, (int)h->tested.narrow.panel_columns));
    c.product.has_factors = between(h, 0, 1);
    if (between(h, 0, 1)) c.product.biases = c.biases;
    if (between(h, 0, 1)) c.product.low = -(c.product.high = 99);
    if (is_extreme) { /* the largest products, which fill the sums of 16 bits */
        memset(c.input, INT8_MIN, c.product.rows * c.format.blocks * c.block_weights);
        for (size_t block = 0; block < c.format.blocks; block++)
            memset(steps_of(&c, block), UINT8_MAX, c.panel_columns * 4 * c.format.block_steps);
    }
    compare_products(h, &c);
    free_case(&c);
}

static void check_hadamard(harness *h, size_t size)
{
    const size_t count = size * (size_t)between(h, 1, 7);
    float *input = harness_random_floats(h, count, -99, 99);
    float *output = harness_random_floats(h, count, 0, 1);
    for (size_t i = 0; i < count; i++) input[i] = roundf(input[i]);
    h->tested.narrow.hadamard(input, output, count, size, 0.25F);
    for (size_t i = 0; i < count; i++) {
        float wanted = 0;
        for (size_t k = 0; k < size; k++)
            wanted += input[i - i % size + k] * (__builtin_parityll(i & k) ? -0.25F : 0.25F);
        CHECK(output[i] == wanted);
    }
    h->tested.narrow.hadamard(input, input, count, size, 0.25F);
    harness_compare(h, input, output, count * sizeof *input, "hadamard of %zu in place", size);
    free(input);
    free(output);
}

static void call_product(const elk_kernels *kernels, void *context)
{
    kernels->narrow.product(context);
}

static void time_product(harness *h, const char *name, size_t rows, size_t blocks)
{
    enum { DEPTH = 1024 };
    narrow_case c = {.format = {.bits = 4,
                                .blocks = blocks,
                                .block_steps = DEPTH / 8 / blocks,
                                .has_short_scales = true}};
    make_case(h, &c, rows, h->tested.narrow.panel_columns);
    harness_time(h, name, (double)(rows * c.panel_columns * DEPTH), call_product, &c.product);
    free_case(&c);
}

void check_narrow(harness *h)
{
    for (int i = 0; i < CASES; i++) check_product(h, i % 8 == 0);
    for (size_t size = 1; size <= 256; size *= 2) check_hadamard(h, size);
    time_product(h, "4 bits by channel, 1 row", 1, 1);
    time_product(h, "4 bits in blocks of 32, 1 row", 1, 32);
    time_product(h, "4 bits by channel, 48 rows", 48, 1);
    time_product(h, "4 bits in blocks of 32, 48 rows", 48, 32);
}
