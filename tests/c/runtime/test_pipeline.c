/* A pipeline over devices that dawdle and fail completes each request once and in order. Callbacks
 * free the buffers, so the sanitizers see any later touch. */
#include <stdatomic.h>

#include "base/os/clock.h"
#include "base/os/thread.h"
#include "check.h"
#include "fake_packages.h"
#include "vectors.h"

enum { SEGMENTS = 3, THREADS = 3, ROUNDS = 20, REQUESTS = 100 };

typedef struct stream {
    atomic_int completed, succeeded;
} stream;

typedef struct call {
    stream *owner;
    int32_t input, output;
    bool undisturbed;
} call;

/* The middle segment is on a pool, where requests pass each other. */
static elk_package *make_pipeline(elk_package **out_segment)
{
    const char *const uris[SEGMENTS] = {"fake:0", "pool:fake:1+fake:2", "fake:0"};
    elk_package *segments[SEGMENTS], *joined;
    for (size_t i = 0; i < SEGMENTS; i++) {
        elk_device *device;
        CHECK_OK(elk_device_open(uris[i], NULL, &device));
        CHECK_OK(elk_package_load(device, &(uint8_t){2 * i}, 1, NULL, &segments[i]));
        elk_device_release(device);
    }
    CHECK_OK(elk_pipeline_create(segments, SEGMENTS, &joined));
    elk_package_release(segments[0]);
    elk_package_release(segments[2]);
    *out_segment = segments[1];
    return joined;
}

static void on_complete(void *user_data, elk_request *request)
{
    call *buffers = user_data;
    stream *owner = buffers->owner;
    const elk_status outcome = elk_request_result(request);
    if (outcome == ELK_OK) {
        CHECK_EQUAL(buffers->output, buffers->input + SEGMENTS);
        owner->succeeded++;
    } else if (buffers->undisturbed) {
        CHECK(strstr(elk_last_error(), "segment "));
    }
    free(buffers);
    owner->completed++;
}

static elk_request *submit(elk_package *joined, stream *owner, int32_t input, int64_t timeout_ns,
                           bool undisturbed)
{
    call *buffers = malloc(sizeof *buffers);
    CHECK(buffers);
    *buffers = (call){owner, input, -1, undisturbed};
    const elk_request_options options = {.size = sizeof options,
                                         .timeout_ns = timeout_ns,
                                         .on_complete = on_complete,
                                         .user_data = buffers};
    elk_request *request;
    CHECK_OK(elk_submit(joined, (const void *[]){&buffers->input}, (void *[]){&buffers->output},
                        &options, &request));
    return request;
}

static int64_t completion_time(elk_request *request)
{
    elk_timing timing = {.size = sizeof timing};
    CHECK_OK(elk_request_get_timing(request, &timing));
    return timing.completed_ns;
}

/* Returns how many succeeded. */
static int use_one_pipeline(uint64_t *random)
{
    elk_package *segment, *joined = make_pipeline(&segment);
    stream owner = {0};
    elk_request *in_order[REQUESTS];
    size_t count = 0;
    for (int32_t i = 0; i < REQUESTS; i++) {
        const int fate = random_between(random, 0, 9);
        const int64_t timeout_ns = fate == 0 ? random_between(random, 1, 900000) : 0;
        elk_request *request = submit(joined, &owner, i, timeout_ns, fate > 1);
        if (fate == 1) elk_request_abort(request);
        if (fate > 1)
            in_order[count++] = request;
        else
            elk_request_release(request);
    }
    if (random_between(random, 0, 3) == 0) CHECK_OK(elk_package_close(segment, true));
    elk_package_release(segment);
    elk_package_release(joined);
    CHECK_EQUAL(owner.completed, REQUESTS);
    for (size_t i = 1; i < count; i++)
        CHECK(completion_time(in_order[i - 1]) <= completion_time(in_order[i]));
    for (size_t i = 0; i < count; i++) elk_request_release(in_order[i]);
    return owner.succeeded;
}

static void *use(void *seed)
{
    int succeeded = 0;
    for (int round = 0; round < ROUNDS; round++) succeeded += use_one_pipeline(seed);
    CHECK(succeeded > REQUESTS);
    return NULL;
}

static void test_requests_complete_once_and_in_order(void)
{
    pthread_t threads[THREADS];
    uint64_t seeds[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        seeds[i] = i;
        CHECK_OK(elk_thread_start("user", use, &seeds[i], &threads[i]));
    }
    for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void test_shapes_flow_through_a_pool_and_a_nested_pipeline(void)
{
    uint64_t random = 1;
    int succeeded = 0;
    elk_package *inner = join(load("pool:fake:1+fake:2", "V"), load("fake:0", "V"));
    elk_package *joined = join(load("fake:0", "V"), inner);
    for (int round = 0; round < ROUNDS; round++) succeeded += run_vectors(joined, 3, &random);
    CHECK(succeeded > ROUNDS * VECTORS / 2);
    elk_package_release(joined);
}

static int32_t run(elk_package *package, int32_t input)
{
    int32_t output;
    CHECK_OK(elk_run(package, (const void *[]){&input}, (void *[]){&output}, NULL));
    return output;
}

/* The sum goes from s to s + x in the first stage, and is doubled by the second. */
static void test_an_instance_has_one_new_state_for_a_segment_that_comes_twice(void)
{
    elk_package *sum = load("fake:sound", "S"), *instance;
    elk_package_retain(sum);
    elk_package *origin = join(sum, sum);
    CHECK_EQUAL(run(origin, 100), 200);
    CHECK_OK(elk_package_create_instance(origin, &instance));
    CHECK_EQUAL(run(instance, 1), 2);
    CHECK_EQUAL(run(origin, 0), 400);
    elk_package_release(origin);
    CHECK_EQUAL(run(instance, 1), 6);
    CHECK_OK(elk_package_reset_state(instance));
    CHECK_EQUAL(run(instance, 5), 10);
    elk_package_release(instance);
}

static void test_a_list_that_is_empty_or_has_a_hole_is_refused(void)
{
    elk_package *joined, *hole[1] = {NULL};
    CHECK_FAILS(elk_pipeline_create(NULL, 0, &joined), ELK_INVALID_ARGUMENT, "from 1 to 64");
    CHECK_FAILS(elk_pipeline_create(hole, 1, &joined), ELK_INVALID_ARGUMENT, "segment 0 is NULL");
}

int main(void)
{
    elk_set_verbosity(0);
    RUN(test_requests_complete_once_and_in_order);
    RUN(test_shapes_flow_through_a_pool_and_a_nested_pipeline);
    RUN(test_an_instance_has_one_new_state_for_a_segment_that_comes_twice);
    RUN(test_a_list_that_is_empty_or_has_a_hole_is_refused);
    return 0;
}
