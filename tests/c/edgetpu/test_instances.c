/* Instances of a compiled recurrent model on the simulated device. The expected results come from
 * separate loads of the uncompiled model on the CPU. */
#include "base/os/file.h"
#include "base/os/thread.h"
#include "check.h"
#include "elkhorn/elkhorn.h"

enum { SKIPPED = 77, IMAGE_BYTES = 28 * 28, CLASSES = 10, STREAMS = 3, STEPS = 4, ROUNDS = 10 };

static struct {
    char compiled_path[ELK_PATH_BYTES], plain_path[ELK_PATH_BYTES];
    uint8_t images[STREAMS][STEPS][IMAGE_BYTES], expected[STREAMS][STEPS][CLASSES];
    elk_device *device;
    elk_package *origin;
} test;

static void compute_expected(void)
{
    elk_device *cpu;
    uint64_t seed = 1;
    CHECK_OK(elk_device_open("cpu", NULL, &cpu));
    for (int stream = 0; stream < STREAMS; stream++) {
        elk_package *plain;
        CHECK_OK(elk_package_load_file(cpu, test.plain_path, NULL, &plain));
        for (int i = 0; i < IMAGE_BYTES; i++) {
            const uint8_t pixel = (uint8_t)random_between(&seed, 0, 40);
            for (int step = 0; step < STEPS; step++) test.images[stream][step][i] = pixel;
        }
        for (int step = 0; step < STEPS; step++)
            CHECK_OK(elk_run(plain, (const void *[]){test.images[stream][step]},
                             (void *[]){test.expected[stream][step]}, NULL));
        /* Each step has the same input, so only the state can make these differ. */
        CHECK(memcmp(test.expected[stream][0], test.expected[stream][1], CLASSES) != 0);
        elk_package_release(plain);
    }
    elk_device_release(cpu);
}

static void load_origin(void)
{
    const elk_load_options options = {.size = sizeof options, .twin_path = test.plain_path};
    CHECK_OK(elk_device_open("sim", NULL, &test.device));
    CHECK_OK(elk_package_load_file(test.device, test.compiled_path, &options, &test.origin));
}

static void expect_one_upload_and_close(void)
{
    elk_device_stats stats = {.size = sizeof stats};
    CHECK_OK(elk_device_get_stats(test.device, &stats));
    CHECK_EQUAL(stats.parameter_uploads, 1);
    elk_device_release(test.device);
}

static void run_step(elk_package *package, int stream, int step)
{
    uint8_t got[CLASSES];
    CHECK_OK(elk_run(package, (const void *[]){test.images[stream][step]}, (void *[]){got}, NULL));
    CHECK(!memcmp(got, test.expected[stream][step], CLASSES));
}

static void instances_in_flight_together_keep_their_own_state(void)
{
    elk_package *instances[STREAMS];
    elk_request *requests[STREAMS][STEPS];
    uint8_t got[STREAMS][STEPS][CLASSES];
    load_origin();
    run_step(test.origin, 0, 0);
    for (int stream = 0; stream < STREAMS; stream++)
        CHECK_OK(elk_package_create_instance(test.origin, &instances[stream]));
    elk_package_release(test.origin);

    for (int step = 0; step < STEPS; step++)
        for (int stream = 0; stream < STREAMS; stream++)
            CHECK_OK(elk_submit(instances[stream], (const void *[]){test.images[stream][step]},
                                (void *[]){got[stream][step]}, NULL, &requests[stream][step]));
    for (int stream = 0; stream < STREAMS; stream++) {
        for (int step = 0; step < STEPS; step++) {
            CHECK_OK(elk_request_wait(requests[stream][step], ELK_FOREVER));
            CHECK_OK(elk_request_result(requests[stream][step]));
            elk_request_release(requests[stream][step]);
        }
        elk_package_release(instances[stream]);
    }
    CHECK(!memcmp(got, test.expected, sizeof got));
    expect_one_upload_and_close();
}

static void *use_short_lived_instances(void *argument)
{
    const int stream = *(const int *)argument;
    for (int round = 0; round < ROUNDS; round++) {
        elk_package *instance;
        CHECK_OK(elk_package_create_instance(test.origin, &instance));
        for (int step = 0; step <= round % STEPS; step++) run_step(instance, stream, step);
        elk_package_release(instance);
    }
    return NULL;
}

static void instances_come_and_go_while_others_run(void)
{
    int streams[STREAMS];
    elk_thread threads[STREAMS];
    load_origin();
    run_step(test.origin, 0, 0);
    for (int i = 0; i < STREAMS; i++) {
        streams[i] = i;
        CHECK_OK(elk_thread_start("stream", use_short_lived_instances, &streams[i], &threads[i]));
    }
    for (int i = 0; i < STREAMS; i++) elk_thread_join(threads[i]);
    run_step(test.origin, 0, 1);
    elk_package_release(test.origin);
    expect_one_upload_and_close();
}

int main(void)
{
    const char *folder = getenv("ELKHORN_TEST_DATA");
    if (!folder) return SKIPPED;
    snprintf(test.plain_path, ELK_PATH_BYTES, "%s/models/keras_lstm_mnist_ptq.tflite", folder);
    snprintf(test.compiled_path, ELK_PATH_BYTES, "%s/models/keras_lstm_mnist_ptq_edgetpu.tflite",
             folder);
    if (!elk_file_exists(test.compiled_path)) return SKIPPED;

    compute_expected();
    RUN(instances_in_flight_together_keep_their_own_state);
    RUN(instances_come_and_go_while_others_run);
    return 0;
}
