/* Truncated and mutated models are refused or run, and sanitizers see nothing wrong either way.
 *
 *     test_damaged_models [ROUNDS [MODEL...]]    for a longer search, or on other models */
#include <glob.h>

#include "graph/plan.h"
#include "model_file.h"

enum { DEFAULT_ROUNDS = 60 };

/* A mutation can make a sound model that is merely large. Those are loaded but not run. */
enum { MAX_RUN_BYTES = 1 << 22, MAX_RUN_MULTIPLY_ADDS = 1 << 24 };

static size_t allocations, runs, refusals;

#ifdef __SANITIZE_ADDRESS__
void __sanitizer_malloc_hook(const volatile void *memory, size_t size);
__attribute__((visibility("default"))) void __sanitizer_malloc_hook(const volatile void *memory,
                                                                    size_t size)
{
    (void)memory;
    (void)size;
    allocations++;
}
#endif

static uint64_t total_bytes(const elk_tensor_info *tensors, size_t count)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += tensors[i].bytes;
    return bytes;
}

/* Half are zeros, which are valid as indices, and half are noise. */
static void **create_buffers(elk_region *memory, const elk_tensor_info *tensors, size_t count,
                             uint64_t *seed)
{
    void **buffers = elk_region_allocate(memory, count, sizeof *buffers);
    CHECK(buffers);
    for (size_t i = 0; i < count; i++) {
        uint8_t *bytes = buffers[i] = elk_region_allocate(memory, tensors[i].bytes, 1);
        CHECK(bytes);
        if (random_next(seed) & 1) continue;
        for (size_t at = 0; at < tensors[i].bytes; at++) bytes[at] = (uint8_t)random_next(seed);
    }
    return buffers;
}

static void run_if_small(const elk_graph *graph, const elk_description *about, uint64_t *seed)
{
    const size_t input_count = about->summary.input_count;
    const size_t output_count = about->summary.output_count;
    const uint64_t bytes = graph->arena_bytes + total_bytes(about->inputs, input_count) +
                           total_bytes(about->outputs, output_count);
    if (bytes > MAX_RUN_BYTES || graph->multiply_adds > MAX_RUN_MULTIPLY_ADDS) return;
    elk_region memory = {0};
    void **inputs = create_buffers(&memory, about->inputs, input_count, seed);
    void **outputs = create_buffers(&memory, about->outputs, output_count, seed);
    elk_frame *frame;
    CHECK_OK(elk_frame_create(graph, &frame));

    const size_t allocations_before = allocations;
    const elk_operator *external;
    elk_frame_begin(frame, (const void *const *)inputs, outputs, 0, NULL);
    const elk_status status = elk_frame_advance(frame, &(elk_run_context){0}, &external);
    CHECK(status == ELK_OK || status == ELK_INVALID_ARGUMENT);
    CHECK_EQUAL(allocations, allocations_before);
    runs++;
    elk_frame_destroy(frame);
    elk_region_free(&memory);
}

static elk_status load_and_run(const uint8_t *data, size_t size, uint64_t *seed)
{
    const elk_graph_options options = {0};
    elk_model *model;
    ELK_TRY(elk_model_parse(data, size, &model));
    elk_graph *graph = NULL;
    elk_description *description;
    const elk_status status = elk_graph_create(model, &options, &graph);
    if (status == ELK_OK) {
        CHECK_OK(elk_graph_describe(graph, &description));
        run_if_small(graph, description, seed);
    } else {
        CHECK_OK(elk_graph_describe_unsupported(model, &options, &description));
    }
    elk_description_free(description);
    elk_graph_destroy(graph);
    elk_model_destroy(model);
    return status;
}

/* Most of a file is offsets, whose damage shows at once. Small integers are what reach operators.
 */
static void mutate(uint8_t *data, size_t size, uint64_t *seed)
{
    static const int32_t extremes[] = {-1, INT32_MAX, INT32_MIN, 1 << 30, 1 << 16, 0x7f800000};
    const size_t at = random_next(seed) % size;
    if (random_between(seed, 0, 3) == 0) {
        data[at] = (uint8_t)random_next(seed);
        return;
    }
    int32_t word;
    const size_t words = size / sizeof word;
    for (size_t i = 0; i < words; i++) {
        uint8_t *place = data + (at + i) % words * sizeof word;
        memcpy(&word, place, sizeof word);
        if (word < -9 || word > 9) continue;
        word = random_between(seed, 0, 3) ? random_between(seed, -2, 9)
                                          : extremes[random_next(seed) % ELK_COUNT_OF(extremes)];
        memcpy(place, &word, sizeof word);
        return;
    }
}

static void damage(const char *path, long rounds, uint64_t seed)
{
    size_t size;
    uint8_t *sound = read_whole_file(path, &size);
    CHECK_OK(load_and_run(sound, size, &seed));
    for (long round = 0; round < rounds; round++) {
        const bool is_cut = round % 10 == 0;
        const size_t length = is_cut ? 1 + random_next(&seed) % size : size;
        const size_t misalignment = round % 7 == 0;
        uint8_t *block = malloc(misalignment + length);
        CHECK(block);
        uint8_t *data = memcpy(block + misalignment, sound, length);
        for (int n = is_cut ? 0 : random_between(&seed, 1, 3); n > 0; n--)
            mutate(data, length, &seed);
        const elk_status status = load_and_run(data, length, &seed);
        CHECK(status == ELK_OK || status == ELK_INVALID_MODEL || status == ELK_UNSUPPORTED);
        refusals += status != ELK_OK;
        free(block);
    }
    free(sound);
}

int main(int argc, char **argv)
{
    const long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : DEFAULT_ROUNDS;
    glob_t corpus = {0};
    if (argc <= 2) CHECK_EQUAL(glob("corpus/*.tflite", 0, NULL, &corpus), 0);
    for (size_t i = 0; i < corpus.gl_pathc; i++) damage(corpus.gl_pathv[i], rounds, i);
    for (int i = 2; i < argc; i++) damage(argv[i], rounds, (uint64_t)i);
    globfree(&corpus);
    printf("%zu models ran, and %zu were refused\n", runs, refusals);
    CHECK(runs > 0 && refusals > 0);
#ifdef __SANITIZE_ADDRESS__
    CHECK(allocations > 0); /* or the hook was never called, and proved nothing */
#endif
    return 0;
}
