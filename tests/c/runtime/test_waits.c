/* No call waits for ever. Each test blocks something for good, so a failure is a hang. */
#include <stdatomic.h>

#include "base/os/clock.h"
#include "base/os/thread.h"
#include "check.h"
#include "elkhorn/elkhorn.h"

#define PATIENCE_NS (60 * ELK_SECOND)

static const int32_t INPUT = 1;

static elk_device *open_device(const char *uri)
{
    elk_device *device;
    CHECK_OK(elk_device_open(uri, NULL, &device));
    return device;
}

static elk_package *load(const char *uri, const char *model)
{
    elk_device *device = open_device(uri);
    elk_package *package;
    CHECK_OK(elk_package_load(device, model, 1, NULL, &package));
    elk_device_release(device);
    return package;
}

static void pause_briefly(int64_t deadline_ns)
{
    CHECK(elk_now_ns() < deadline_ns);
    elk_sleep_until(elk_deadline_in(ELK_MILLISECOND));
}

static void count_device(void *count, const elk_device_info *info)
{
    (void)info;
    ++*(int *)count;
}

static void wait_until_all_are_closed(void)
{
    const int64_t deadline_ns = elk_deadline_in(PATIENCE_NS);
    for (int open = 1; open; pause_briefly(deadline_ns)) {
        open = 0;
        CHECK_OK(elk_list_opened_devices(count_device, &open));
    }
}

static elk_request *submit(elk_package *package, int32_t *output, elk_request_options options)
{
    elk_request *request;
    options.size = sizeof options;
    CHECK_OK(elk_submit(package, (const void *[]){&INPUT}, (void *[]){output}, &options, &request));
    return request;
}

/* Holds the thread that a callback runs on. */
typedef struct trap {
    atomic_bool entered, released, left;
    int32_t output;
} trap;

static void stay_in_trap(void *user_data, elk_request *request)
{
    trap *self = user_data;
    (void)request;
    self->entered = true;
    for (const int64_t deadline_ns = elk_deadline_in(PATIENCE_NS); !self->released;)
        pause_briefly(deadline_ns);
    self->left = true;
}

static void spring(trap *self, elk_package *package, int64_t timeout_ns)
{
    elk_request_release(submit(package, &self->output,
                               (elk_request_options){.timeout_ns = timeout_ns,
                                                     .on_complete = stay_in_trap,
                                                     .user_data = self}));
    for (const int64_t deadline_ns = elk_deadline_in(PATIENCE_NS); !self->entered;)
        pause_briefly(deadline_ns);
}

static void release(trap *self)
{
    self->released = true;
    for (const int64_t deadline_ns = elk_deadline_in(PATIENCE_NS); !self->left;)
        pause_briefly(deadline_ns);
}

static bool always(void *unused)
{
    (void)unused;
    return true;
}

static void check_interrupted(elk_status (*call)(elk_device *), elk_device *device)
{
    elk_set_interrupt_check(always, NULL);
    CHECK_EQUAL(call(device), ELK_CANCELLED);
    elk_set_interrupt_check(NULL, NULL);
}

static void fail_on_event(void *unused, const elk_event *event)
{
    (void)unused;
    CHECK(!event);
}

static void test_an_interrupted_reset_or_selftest_is_no_fault(void)
{
    const char *const uris[] = {"fake:stuck", "pool:fake:stuck+fake:0"};
    for (size_t i = 0; i < ELK_COUNT_OF(uris); i++) {
        elk_device *device = open_device(uris[i]);
        CHECK_OK(elk_device_set_event_callback(device, fail_on_event, NULL));
        check_interrupted(elk_device_reset, device);
        check_interrupted(elk_device_selftest, device);
        CHECK(elk_device_is_healthy(device));
        elk_device_release(device);
    }
}

static bool wait_and_close(void *device)
{
    elk_device *other;
    CHECK_FAILS(elk_device_reset(device), ELK_INVALID_ARGUMENT, "wait for itself");
    CHECK_FAILS(elk_device_open("fake", NULL, &other), ELK_INVALID_ARGUMENT, "wait for itself");
    CHECK_OK(elk_device_close(device, true));
    return true;
}

static void test_an_interrupt_check_may_close_the_device_but_not_wait(void)
{
    elk_device *device = open_device("fake:stuck");
    elk_set_interrupt_check(wait_and_close, device);
    CHECK_EQUAL(elk_device_reset(device), ELK_CANCELLED);
    elk_set_interrupt_check(NULL, NULL);
    CHECK(!elk_device_is_open(device));
    elk_device_release(device);
    wait_until_all_are_closed();
}

typedef struct slow_open {
    atomic_bool begun, told;
} slow_open;

static bool note_begun(void *user_data)
{
    slow_open *self = user_data;
    self->begun = true;
    return self->told;
}

static void *open_until_told(void *user_data)
{
    elk_device *device;
    elk_set_interrupt_check(note_begun, user_data);
    CHECK_EQUAL(elk_device_open("fake:deaf", NULL, &device), ELK_CANCELLED);
    return NULL;
}

static void check_opens_are_interrupted(void)
{
    elk_device *device;
    elk_set_interrupt_check(always, NULL);
    CHECK_EQUAL(elk_device_open("fake:deaf", NULL, &device), ELK_CANCELLED);
    CHECK_EQUAL(elk_device_open("pool:fake:0+fake:deaf+fake:1", NULL, &device), ELK_CANCELLED);
    elk_set_interrupt_check(NULL, NULL);
}

static void test_an_open_is_interrupted_alone_or_behind_another_threads(void)
{
    check_opens_are_interrupted();
    slow_open other = {0};
    pthread_t thread;
    CHECK_OK(elk_thread_start("opener", open_until_told, &other, &thread));
    for (const int64_t deadline_ns = elk_deadline_in(PATIENCE_NS); !other.begun;)
        pause_briefly(deadline_ns);
    check_opens_are_interrupted();
    other.told = true;
    pthread_join(thread, NULL);
    wait_until_all_are_closed();
}

/* The trap holds the device's only thread, so the next job never ends. */
static void test_waits_for_a_job_are_interrupted_and_the_queue_goes_on(void)
{
    elk_package *package = load("fake:sound", "S");
    trap held = {0};
    spring(&held, package, 0);
    int32_t outputs[2];
    elk_request *active = submit(package, &outputs[0], (elk_request_options){0});
    check_interrupted(elk_device_reset, elk_package_device(package));
    check_interrupted(elk_device_selftest, elk_package_device(package));
    elk_set_interrupt_check(always, NULL);
    CHECK_EQUAL(elk_package_reset_state(package), ELK_CANCELLED);
    CHECK_EQUAL(elk_request_wait(active, ELK_FOREVER), ELK_CANCELLED);
    CHECK_EQUAL(elk_run(package, (const void *[]){&INPUT}, (void *[]){&outputs[1]}, NULL),
                ELK_CANCELLED);
    elk_set_interrupt_check(NULL, NULL);

    release(&held);
    CHECK_OK(elk_run(package, (const void *[]){&INPUT}, (void *[]){&outputs[1]}, NULL));
    CHECK_EQUAL(outputs[1], 3);
    elk_request_release(active);
    elk_package_release(package);
}

static void test_a_slow_callback_delays_no_deadline(void)
{
    elk_package *direct = load("fake:sound", "\2"), *pooled = load("pool:fake:sound", "\2");
    trap on_worker = {0}, after_expiry[2] = {0};
    spring(&on_worker, direct, 0);
    elk_package *const packages[] = {direct, pooled};
    for (size_t i = 0; i < ELK_COUNT_OF(packages); i++) {
        spring(&after_expiry[i], packages[i], 100 * ELK_MILLISECOND);
        int32_t output;
        elk_request *late =
            submit(packages[i], &output, (elk_request_options){.timeout_ns = ELK_MILLISECOND});
        CHECK_EQUAL(elk_request_result(late), ELK_DEADLINE_EXCEEDED);
        elk_request_release(late);
    }
    release(&on_worker);
    for (size_t i = 0; i < ELK_COUNT_OF(packages); i++) {
        release(&after_expiry[i]);
        elk_package_release(packages[i]);
    }
}

static void test_a_close_returns_with_nothing_pending_though_a_callback_never_does(void)
{
    elk_package *package = load("fake:sound", "\2");
    trap held = {0};
    spring(&held, package, 0);
    int32_t output;
    elk_request *behind = submit(package, &output, (elk_request_options){0});
    elk_set_interrupt_check(always, NULL);
    CHECK_EQUAL(elk_package_stop(package, ELK_STOP_DRAIN, ELK_FOREVER), ELK_CANCELLED);
    CHECK_EQUAL(elk_package_close(package, false), ELK_CANCELLED);
    elk_set_interrupt_check(NULL, NULL);
    CHECK_EQUAL(elk_request_get_state(behind), ELK_REQUEST_DONE);
    elk_request_release(behind);

    CHECK_FAILS(elk_device_close(elk_package_device(package), false), ELK_DEADLINE_EXCEEDED,
                "callback");
    elk_package_release(package);
    release(&held);
    wait_until_all_are_closed();
}

enum { FLOOD_DEPTH = 8 };

static void submit_again(void *package, elk_request *done)
{
    static int32_t output; /* the device's one thread writes it */
    const elk_request_options options = {
        .size = sizeof options, .priority = 1, .on_complete = submit_again, .user_data = package};
    (void)done;
    (void)elk_submit(package, (const void *[]){&INPUT}, (void *[]){&output}, &options, NULL);
}

static void test_a_close_sees_its_requests_out_past_endless_urgent_ones(void)
{
    elk_package *urgent = load("fake:sound", "\2");
    elk_package *const packages[] = {load("fake:sound", "\2"), load("pool:fake:sound", "\2")};
    for (int i = 0; i < FLOOD_DEPTH; i++) submit_again(urgent, NULL);
    for (size_t i = 0; i < ELK_COUNT_OF(packages); i++) {
        int32_t outputs[5] = {0};
        for (size_t k = 0; k < ELK_COUNT_OF(outputs); k++)
            elk_request_release(submit(packages[i], &outputs[k], (elk_request_options){0}));
        CHECK_OK(elk_package_close(packages[i], false));
        for (size_t k = 0; k < ELK_COUNT_OF(outputs); k++) CHECK_EQUAL(outputs[k], INPUT + 1);
        elk_package_release(packages[i]);
    }
    CHECK_OK(elk_package_close(urgent, true));
    elk_package_release(urgent);
}

int main(void)
{
    elk_set_verbosity(0);
    RUN(test_an_interrupted_reset_or_selftest_is_no_fault);
    RUN(test_an_interrupt_check_may_close_the_device_but_not_wait);
    RUN(test_an_open_is_interrupted_alone_or_behind_another_threads);
    RUN(test_waits_for_a_job_are_interrupted_and_the_queue_goes_on);
    RUN(test_a_slow_callback_delays_no_deadline);
    RUN(test_a_close_sees_its_requests_out_past_endless_urgent_ones);
    RUN(test_a_close_returns_with_nothing_pending_though_a_callback_never_does);
    return 0;
}
