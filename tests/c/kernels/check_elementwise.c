/* Checks of the element-wise kernels. */
#include "harness.h"

enum { CASES = 100 };

static void check_lookup(harness *h)
{
    const size_t count = (size_t)random_between(&h->random, 1, 300);
    uint8_t *table = harness_random_bytes(h, 256), *input = harness_random_bytes(h, count);
    uint8_t *got = harness_random_bytes(h, count), *wanted = harness_random_bytes(h, count);
    h->reference.elementwise.lookup(input, wanted, count, table);
    h->tested.elementwise.lookup(input, got, count, table);
    harness_compare(h, got, wanted, count, "lookup of %zu", count);
    free(wanted);
    free(got);
    free(input);
    free(table);
}

void check_elementwise(harness *h)
{
    for (int i = 0; i < CASES; i++) check_lookup(h);
}
