/* A pool over devices that dawdle and fail: its own threads, which move late jobs and load on late
 * members, and its shapes and instances. */
#include "base/os/clock.h"
#include "check.h"
#include "fake_packages.h"
#include "vectors.h"

enum { REQUESTS = 24, ROUNDS = 15 };
#define PATIENCE_NS (60 * ELK_SECOND)

static elk_package *load_on(const char *uri)
{
    return load(uri, "\2");
}

/* The fake devices fail at random, so now and then all of them fail one request. */
static void run_burst(elk_package *package)
{
    int32_t inputs[REQUESTS], outputs[REQUESTS];
    elk_request *requests[REQUESTS];
    for (int32_t i = 0; i < REQUESTS; i++) {
        inputs[i] = i;
        CHECK_OK(elk_submit(package, (const void *[]){&inputs[i]}, (void *[]){&outputs[i]}, NULL,
                            &requests[i]));
    }
    for (int32_t i = 0; i < REQUESTS; i++) {
        const elk_status status = elk_request_result(requests[i]);
        if (status == ELK_OK)
            CHECK_EQUAL(outputs[i], i + 1);
        else
            CHECK(status == ELK_DEVICE_FAULT || status == ELK_DEVICE_LOST);
        elk_request_release(requests[i]);
    }
}

static void keep_stats(void *kept, const elk_device_info *info, const elk_device_stats *stats,
                       bool healthy)
{
    (void)info, (void)healthy;
    *(elk_device_stats *)kept = *stats;
}

static elk_device_stats stats_of_last_member(const elk_package *package)
{
    elk_device_stats stats;
    CHECK_OK(elk_device_list_member_stats(elk_package_device(package), keep_stats, &stats));
    return stats;
}

static void test_jobs_are_taken_from_a_slow_member(void)
{
    uint64_t taken = 0;
    for (int round = 0; round < ROUNDS; round++) {
        elk_package *package = load_on("pool:fake:0+fake:1+fake:slow");
        run_burst(package);
        taken += stats_of_last_member(package).cancelled;
        elk_package_release(package);
    }
    CHECK(taken > 0);
}

static void test_a_member_that_was_out_of_reach_gets_the_model_later(void)
{
    elk_package_release(load_on("pool:fake:0+fake:late"));

    elk_package *package = load_on("pool:fake:slow+fake:late");
    const int64_t deadline_ns = elk_deadline_in(PATIENCE_NS);
    while (!stats_of_last_member(package).succeeded) {
        CHECK(elk_now_ns() < deadline_ns);
        run_burst(package);
    }
    elk_package_release(package);
}

static void test_outputs_of_any_shape_survive_retries_takeovers_and_aborts(void)
{
    uint64_t random = 1, taken = 0;
    int succeeded = 0;
    for (int round = 0; round < ROUNDS; round++) {
        elk_package *package = load("pool:fake:0+fake:1+fake:slow", "V");
        succeeded += run_vectors(package, 1, &random);
        taken += stats_of_last_member(package).cancelled;
        elk_package_release(package);
    }
    CHECK(succeeded > ROUNDS * VECTORS / 2 && taken > 0);
}

static void test_an_instance_outlives_its_origin_and_gets_a_late_member_too(void)
{
    elk_package *origin = load_on("pool:fake:slow+fake:late"), *instance;
    CHECK_OK(elk_package_create_instance(origin, &instance));
    elk_package_release(origin);
    const int64_t deadline_ns = elk_deadline_in(PATIENCE_NS);
    while (!stats_of_last_member(instance).succeeded) {
        CHECK(elk_now_ns() < deadline_ns);
        run_burst(instance);
    }
    elk_package_release(instance);
}

/* Returns the package's sum. A request that fails leaves that as it was. */
static int32_t add(elk_package *package, int32_t value)
{
    int32_t sum;
    while (elk_run(package, (const void *[]){&value}, (void *[]){&sum}, NULL) != ELK_OK) {
    }
    return sum;
}

static void test_stateful_instances_spread_over_the_members_with_a_state_each(void)
{
    enum { INSTANCES = 4 };
    elk_package *origin = load("pool:fake:0+fake:sound", "S"), *instances[INSTANCES];
    CHECK_EQUAL(add(origin, 1000), 1000);
    for (size_t i = 0; i < INSTANCES; i++)
        CHECK_OK(elk_package_create_instance(i ? instances[i - 1] : origin, &instances[i]));
    elk_package_release(origin);
    for (int32_t round = 1; round <= 3; round++)
        for (int32_t i = 0; i < INSTANCES; i++) CHECK_EQUAL(add(instances[i], i), round * i);
    CHECK_EQUAL(stats_of_last_member(instances[0]).succeeded, 3 * INSTANCES / 2);
    for (size_t i = 0; i < INSTANCES; i++) elk_package_release(instances[i]);
}

/* Each of these opens only while the other is being opened. */
static void test_members_open_at_the_same_time(void)
{
    elk_package_release(load_on("pool:fake:pair0+fake:0+fake:pair1"));
}

static _Thread_local int warnings_here;

static void count_warning(void *unused, elk_log_level level, const char *message)
{
    (void)unused, (void)level;
    warnings_here += strcmp(message, "a warning of an open") == 0;
}

static void test_a_members_warning_comes_on_the_thread_that_opens_the_pool(void)
{
    elk_set_log_sink(count_warning, NULL);
    elk_set_verbosity(ELK_LOG_WARNING);
    elk_package_release(load_on("pool:fake:0+fake:grumpy"));
    CHECK_EQUAL(warnings_here, 1);
}

int main(void)
{
    elk_set_verbosity(0);
    RUN(test_jobs_are_taken_from_a_slow_member);
    RUN(test_a_member_that_was_out_of_reach_gets_the_model_later);
    RUN(test_outputs_of_any_shape_survive_retries_takeovers_and_aborts);
    RUN(test_an_instance_outlives_its_origin_and_gets_a_late_member_too);
    RUN(test_stateful_instances_spread_over_the_members_with_a_state_each);
    RUN(test_members_open_at_the_same_time);
    RUN(test_a_members_warning_comes_on_the_thread_that_opens_the_pool);
    return 0;
}
