/* Compares every level's kernels with the portable ones on seeded random cases, and times them.
 *
 *     kernel_harness [--time] [--seed N] [--level NAME] [FAMILY]
 */
#include "harness.h"

#include <stdarg.h>

#include "base/os/clock.h"

#define TIMING_NS (30 * ELK_MILLISECOND)
#define BATCH_NS (20 * ELK_MICROSECOND)

static const struct {
    const char *name;
    void (*check)(harness *h);
} families[] = {
    {"elementwise", check_elementwise}, {"matrix", check_matrix}, {"recurrent", check_recurrent},
    {"narrow", check_narrow},           {"signal", check_signal}, {"image", check_image},
};

typedef struct options {
    bool timing;
    uint64_t seed;
    const char *level, *family; /* NULL for all */
} options;

void *harness_random_bytes(harness *h, size_t bytes)
{
    uint8_t *data = malloc(bytes ? bytes : 1);
    CHECK(data);
    for (size_t i = 0; i < bytes; i++) data[i] = (uint8_t)random_next(&h->random);
    return data;
}

float *harness_random_floats(harness *h, size_t count, float low, float high)
{
    float *data = malloc(count ? count * sizeof *data : 1);
    CHECK(data);
    for (size_t i = 0; i < count; i++)
        data[i] = low + (high - low) * (float)(random_next(&h->random) >> 40) * 0x1p-24f;
    return data;
}

void harness_compare(const harness *h, const void *got, const void *wanted, size_t bytes,
                     const char *format, ...)
{
    if (memcmp(got, wanted, bytes) == 0) return;
    const uint8_t *got_bytes = got, *wanted_bytes = wanted;
    size_t at = 0;
    while (got_bytes[at] == wanted_bytes[at]) at++;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\nat level %s, byte %zu of %zu is %u, wanted %u\n",
            elk_kernels_level_name(h->tested.level), at, bytes, got_bytes[at], wanted_bytes[at]);
    abort();
}

void harness_time(const harness *h, const char *name, double operations,
                  void (*call)(const elk_kernels *kernels, void *context), void *context)
{
    if (!h->timing) return;
    double best_ns = 1e18;
    int calls = 1;
    for (const int64_t end_ns = elk_now_ns() + TIMING_NS; elk_now_ns() < end_ns;) {
        const int64_t start_ns = elk_now_ns();
        for (int i = 0; i < calls; i++) call(&h->tested, context);
        const int64_t batch_ns = elk_now_ns() - start_ns;
        if ((double)batch_ns / calls < best_ns) best_ns = (double)batch_ns / calls;
        if (batch_ns < BATCH_NS) calls *= 2;
    }
    printf("    %-52s %10.2f us %8.2f G/s\n", name, best_ns / 1e3, operations / best_ns);
}

static bool parse_options(int count, char **arguments, options *out)
{
    for (int i = 1; i < count; i++) {
        if (strcmp(arguments[i], "--time") == 0)
            out->timing = true;
        else if (strcmp(arguments[i], "--seed") == 0 && i + 1 < count)
            out->seed = strtoull(arguments[++i], NULL, 0);
        else if (strcmp(arguments[i], "--level") == 0 && i + 1 < count)
            out->level = arguments[++i];
        else if (arguments[i][0] != '-')
            out->family = arguments[i];
        else
            return false;
    }
    return true;
}

/* Returns the number of families checked. */
static int check_level(elk_kernel_level level, const options *chosen)
{
    const char *name = elk_kernels_level_name(level);
    if (chosen->level && strcmp(chosen->level, name) != 0) return 0;
    const bool emulated = level >= ELK_LEVEL_COUNT - EMULATED_LEVELS;
    if (!emulated && level > elk_kernels_processor_level()) {
        printf("%s: skipped, because this processor lacks it\n", name);
        return 0;
    }
    harness h = {.timing = chosen->timing && !emulated};
    elk_kernels_init_level(&h.reference, ELK_LEVEL_C);
    elk_kernels_init_level(&h.tested, level);
    int checked = 0;
    for (size_t i = 0; i < ELK_COUNT_OF(families); i++) {
        if (chosen->family && strcmp(chosen->family, families[i].name) != 0) continue;
        printf("%s%s: %s\n", name, emulated ? " (through SIMDe)" : "", families[i].name);
        fflush(stdout);
        h.random = chosen->seed;
        families[i].check(&h);
        checked++;
    }
    return checked;
}

int main(int count, char **arguments)
{
    options chosen = {.seed = 1};
    int checked = 0;
    if (parse_options(count, arguments, &chosen))
        for (elk_kernel_level level = ELK_LEVEL_C; level < ELK_LEVEL_COUNT; level++)
            checked += check_level(level, &chosen);
    if (!checked)
        fputs("usage: kernel_harness [--time] [--seed N] [--level NAME] [FAMILY]\n", stderr);
    return checked ? 0 : 2;
}
