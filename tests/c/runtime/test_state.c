/* A package that sums its inputs has always summed exactly those whose results its caller kept,
 * whatever fails, expires or is retracted. */
#include "base/os/clock.h"
#include "check.h"
#include "fake_packages.h"

enum { ROUNDS = 1500, BURST = 4 };

typedef struct call {
    int32_t input, output;
    elk_request *request;
    bool given_up; /* retracted before it was complete */
} call;

static void submit(elk_package *package, call *self, uint32_t flags, int64_t timeout_ns)
{
    const elk_request_options options = {
        .size = sizeof options, .flags = flags, .timeout_ns = timeout_ns};
    CHECK_OK(elk_submit(package, (const void *[]){&self->input}, (void *[]){&self->output},
                        &options, &self->request));
}

static void retract(call *self)
{
    elk_request_retract(self->request);
    self->given_up = elk_request_get_state(self->request) != ELK_REQUEST_DONE;
}

/* What `depth` summing segments in a row give. */
static int32_t add(int32_t *sums, int depth, int32_t value)
{
    for (int i = 0; i < depth; i++) value = sums[i] += value;
    return value;
}

static void check_sums(elk_package *package, int depth)
{
    uint64_t random = 1;
    int32_t sums[2] = {0};
    int kept_count = 0, failed_count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        call calls[BURST] = {0};
        for (call *each = calls; each < calls + BURST; each++) {
            each->input = random_between(&random, 1, 9);
            const bool is_timed = random_between(&random, 0, 3) == 0;
            submit(package, each, ELK_REQUEST_UNDOABLE,
                   is_timed ? random_between(&random, 1, 200000) : 0);
        }
        const int awaited = random_between(&random, 0, BURST);
        const int kept = random_between(&random, 0, awaited);
        for (int i = 0; i < awaited; i++) CHECK_OK(elk_request_wait(calls[i].request, ELK_FOREVER));
        for (int i = BURST - 1; i >= kept; i--) retract(&calls[i]);
        for (int i = 0; i < BURST; i++) {
            const bool succeeded = elk_request_result(calls[i].request) == ELK_OK;
            if (i < kept && succeeded)
                CHECK_EQUAL(calls[i].output, add(sums, depth, calls[i].input));
            CHECK(!(succeeded && calls[i].given_up));
            if (!succeeded) CHECK(!strstr(elk_last_error(), "reset_state"));
            kept_count += i < kept && succeeded;
            failed_count += i < kept && !succeeded;
            elk_request_release(calls[i].request);
        }
    }
    CHECK(kept_count > ROUNDS / 10 && failed_count > 0);
    elk_package_release(package);
}

static void test_the_state_holds_just_the_results_that_were_kept(void)
{
    check_sums(load("fake", "S"), 1);
    check_sums(load("pool:fake:0+fake:1", "S"), 1);
    check_sums(join(load("fake:0", "S"), load("pool:fake:1+fake:2", "S")), 2);
}

/* Gives the outcome, and leaves the request to the caller. */
static elk_status run(elk_package *package, call *self, int32_t input, uint32_t flags)
{
    self->input = input;
    submit(package, self, flags | ELK_REQUEST_WAIT_FOR_RESULT, 0);
    CHECK_EQUAL(elk_request_get_state(self->request), ELK_REQUEST_DONE);
    return elk_request_result(self->request);
}

static void check_run(elk_package *package, int32_t input, uint32_t flags, int32_t wanted)
{
    call once;
    CHECK_OK(run(package, &once, input, flags));
    CHECK_EQUAL(once.output, wanted);
    elk_request_release(once.request);
}

static void check_lost(elk_package *package)
{
    call refused;
    CHECK_FAILS(run(package, &refused, 1, 0), ELK_DEVICE_LOST, "reset_state()");
    elk_request_release(refused.request);
}

static void test_a_change_that_cannot_be_undone_loses_the_state_until_a_reset(void)
{
    elk_package *package = load("fake:sound", "S");
    call without_copy, overtaken;
    CHECK_OK(run(package, &without_copy, 5, 0));
    elk_request_retract(without_copy.request);
    check_lost(package);
    CHECK_OK(elk_package_reset_state(package));

    CHECK_OK(run(package, &overtaken, 5, ELK_REQUEST_UNDOABLE));
    check_run(package, 2, 0, 7);
    elk_request_retract(overtaken.request);
    check_lost(package);
    check_run(package, 3, ELK_REQUEST_FRESH_STATE, 3);

    elk_request_release(without_copy.request);
    elk_request_release(overtaken.request);
    elk_package_release(package);
}

static void test_retracting_what_came_before_a_reset_changes_nothing(void)
{
    elk_package *package = load("fake:sound", "S");
    call early;
    check_run(package, 4, 0, 4);
    CHECK_OK(run(package, &early, 5, ELK_REQUEST_UNDOABLE));
    CHECK_OK(elk_package_reset_state(package));
    elk_request_retract(early.request);
    check_run(package, 1, 0, 1);
    elk_request_release(early.request);
    elk_package_release(package);
}

static void test_a_fresh_request_resets_each_segment_once(void)
{
    elk_package *twice = load("fake:sound", "S");
    elk_package_retain(twice);
    elk_package *package = join(twice, twice);
    for (int i = 0; i < 2; i++) check_run(package, 3, ELK_REQUEST_FRESH_STATE, 6);
    elk_package_release(package);
}

int main(void)
{
    elk_set_verbosity(0);
    RUN(test_the_state_holds_just_the_results_that_were_kept);
    RUN(test_a_change_that_cannot_be_undone_loses_the_state_until_a_reset);
    RUN(test_retracting_what_came_before_a_reset_changes_nothing);
    RUN(test_a_fresh_request_resets_each_segment_once);
    return 0;
}
