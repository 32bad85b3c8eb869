/* The whole Edge TPU backend on the simulated device, for the sanitizers: with damaged models, and
 * with threads, deadlines and faults all at once. */
#include <limits.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/thread.h"
#include "check.h"
#include "elkhorn/elkhorn.h"

enum { SKIPPED = 77, MOST_TENSORS = 8, TENSOR_BYTES = 1024, MOST_ITEMS = 3, THREADS = 3 };

typedef struct tensors {
    _Alignas(8) uint8_t data[2][MOST_TENSORS][MOST_ITEMS * TENSOR_BYTES];
    const void *inputs[MOST_TENSORS];
    void *outputs[MOST_TENSORS];
} tensors;

typedef struct file {
    uint8_t *data;
    size_t size;
} file;

static file read_model(const char *name)
{
    char path[PATH_MAX];
    const char *folder = getenv("ELKHORN_TEST_DATA");
    snprintf(path, sizeof path, "%s/models/%s.tflite", folder ? folder : "", name);
    file model;
    if (elk_read_file(path, SIZE_MAX / 2, &model.data, &model.size) != ELK_OK) exit(SKIPPED);
    return model;
}

static void fill(tensors *buffers, uint64_t *seed)
{
    for (size_t i = 0; i < MOST_TENSORS; i++) {
        for (size_t at = 0; at < sizeof buffers->data[0][i]; at += 8)
            memcpy(&buffers->data[0][i][at], &(uint64_t){random_next(seed)}, 8);
        buffers->inputs[i] = buffers->data[0][i];
        buffers->outputs[i] = buffers->data[1][i];
    }
    memset(buffers->data[1], 0, sizeof buffers->data[1]);
}

static bool fits(const elk_description *description)
{
    const elk_tensor_info *info;
    for (size_t i = 0; (info = elk_description_input(description, i)); i++)
        if (i == MOST_TENSORS || info->bytes > TENSOR_BYTES) return false;
    for (size_t i = 0; (info = elk_description_output(description, i)); i++)
        if (i == MOST_TENSORS || info->bytes > TENSOR_BYTES) return false;
    return true;
}

static void shorten_watchdogs(elk_package *package, int64_t timeout_ns)
{
    CHECK_OK(elk_package_set_settings(package,
                                      &(elk_package_settings){.size = sizeof(elk_package_settings),
                                                              .transfer_timeout_ns = timeout_ns,
                                                              .execution_timeout_ns = timeout_ns}));
}

/* Tables are mostly zeros, unlike the instructions and weights, whose damage nobody notices. */
static size_t pick_offset(file model, uint64_t *seed)
{
    for (;;) {
        const size_t at = random_next(seed) % (model.size - 8) & ~(size_t)3;
        const uint8_t *word = model.data + at;
        if (word[0] && !word[2] && !word[3] && word[4] && !word[7]) return at;
    }
}

static void damage_and_run(elk_device *device, const char *name, uint64_t seed)
{
    static const uint32_t values[] = {0, 1, 2, 3, 8, 64, 4096, 1 << 30, INT32_MAX, UINT32_MAX};
    const elk_load_options options = {.size = sizeof options, .pattern_outputs = true};
    const file model = read_model(name);
    static tensors buffers;
    int refused = 0, ran = 0;
    fill(&buffers, &seed);
    for (int round = 0; round < 1000; round++) {
        const size_t at = pick_offset(model, &seed);
        uint32_t original;
        memcpy(&original, model.data + at, 4);
        const uint32_t damaged = round % 3 ? values[random_next(&seed) % ELK_COUNT_OF(values)]
                                           : original + (uint32_t)random_between(&seed, -8, 8);
        memcpy(model.data + at, &damaged, 4);
        elk_package *package;
        const elk_status status =
            elk_package_load(device, model.data, model.size, &options, &package);
        memcpy(model.data + at, &original, 4);
        if (status != ELK_OK) {
            CHECK(status == ELK_INVALID_MODEL || status == ELK_UNSUPPORTED);
            refused++;
            continue;
        }
        if (fits(elk_package_description(package)))
            ran += elk_run(package, buffers.inputs, buffers.outputs, NULL) == ELK_OK;
        elk_package_release(package);
    }
    printf("%s: %d refused, %d ran\n", name, refused, ran);
    CHECK(refused > 50 && ran > 50);
    elk_free_aligned(model.data);
}

static void a_damaged_model_is_refused_or_runs_harmlessly(void)
{
    elk_device *device;
    CHECK_OK(elk_device_open("sim", NULL, &device));
    damage_and_run(device, "split_concat_edgetpu", 1);
    damage_and_run(device, "keras_lstm_mnist_ptq_edgetpu", 2);
    elk_device_release(device);
}

typedef struct worker {
    elk_device *device;
    uint64_t seed;
    int succeeded, failed;
} worker;

static void disturb(worker *self)
{
    static const elk_sim_fault_kind kinds[] = {ELK_SIM_HANG,  ELK_SIM_SPIN,
                                               ELK_SIM_STALL, ELK_SIM_SHORT,
                                               ELK_SIM_FATAL, ELK_SIM_THERMAL_WARNING};
    const size_t choice = random_next(&self->seed) % 100;
    if (choice < ELK_COUNT_OF(kinds))
        CHECK_OK(elk_sim_inject(
            self->device, &(elk_sim_fault){.size = sizeof(elk_sim_fault), .kind = kinds[choice]}));
    if (choice == 10) CHECK_OK(elk_sim_replug(self->device));
    if (choice == 11) (void)elk_device_reset(self->device);
    if (choice > 90)
        CHECK_OK(elk_device_get_stats(self->device,
                                      &(elk_device_stats){.size = sizeof(elk_device_stats)}));
}

static void *work(void *argument)
{
    worker *self = argument;
    const file compiled = read_model("split_concat_edgetpu"), plain = read_model("split_concat");
    const elk_load_options twin = {
        .size = sizeof twin, .twin = plain.data, .twin_size = plain.size};
    elk_device *cpu;
    elk_package *package, *reference;
    CHECK_OK(elk_device_open("cpu", NULL, &cpu));
    CHECK_OK(elk_package_load(cpu, plain.data, plain.size, NULL, &reference));
    CHECK_OK(elk_package_load(self->device, compiled.data, compiled.size, &twin, &package));
    shorten_watchdogs(package, 20 * ELK_MILLISECOND);

    tensors *got = malloc(sizeof *got), *wanted = malloc(sizeof *wanted);
    CHECK(got && wanted);
    for (int round = 0; round < 200; round++) {
        elk_request_options options = {
            .size = sizeof options, .batch = (uint32_t)random_between(&self->seed, 1, MOST_ITEMS)};
        fill(wanted, &self->seed);
        fill(got, &self->seed);
        CHECK_OK(elk_run(reference, got->inputs, wanted->outputs, &options));
        options.priority = random_between(&self->seed, 0, 1);
        if (round % 4 == 0)
            options.timeout_ns = random_between(&self->seed, 1, 500) * ELK_MICROSECOND;
        disturb(self);
        const bool succeeded = elk_run(package, got->inputs, got->outputs, &options) == ELK_OK;
        CHECK(!succeeded || !memcmp(got->data[1], wanted->data[1], sizeof got->data[1]));
        self->succeeded += succeeded;
        self->failed += !succeeded;
    }
    elk_package_release(package);
    elk_package_release(reference);
    elk_device_release(cpu);
    free(got), free(wanted), elk_free_aligned(compiled.data), elk_free_aligned(plain.data);
    return NULL;
}

static void whatever_succeeds_amid_faults_and_deadlines_is_right(void)
{
    elk_device *device;
    worker workers[THREADS];
    pthread_t threads[THREADS];
    CHECK_OK(elk_device_open("sim", NULL, &device));
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (worker){.device = device, .seed = i};
        CHECK_OK(elk_thread_start("worker", work, &workers[i], &threads[i]));
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        printf("%d succeeded, %d failed\n", workers[i].succeeded, workers[i].failed);
        CHECK(workers[i].succeeded > 20 && workers[i].failed > 0);
    }
    elk_device_release(device);
}

int main(void)
{
    elk_set_verbosity(0);
    RUN(a_damaged_model_is_refused_or_runs_harmlessly);
    RUN(whatever_succeeds_amid_faults_and_deadlines_is_right);
    return 0;
}
