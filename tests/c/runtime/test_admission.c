/* Estimates, latency tolerance and real-time admission, to the nanosecond on a virtual clock. */
#include "runtime/scheduling/admission.h"
#include "virtual_device.h"

static virtual_device device;
static elk_flow a, b;

static bool admits(elk_flow *flow, int32_t priority, bool realtime)
{
    const elk_ticket ticket = {.flow = flow, .priority = priority, .work.runs = 1};
    return elk_admit(&device.scheduler, &ticket, realtime, device.now_ns) == ELK_OK;
}

/* Whether `ns` is the least tolerance that admits a request. */
static bool needs_exactly(elk_flow *flow, int32_t priority, int64_t ns)
{
    flow->settings.latency_tolerance_ns = ns;
    const bool enough = admits(flow, priority, false);
    flow->settings.latency_tolerance_ns = ns - 1;
    return enough && !admits(flow, priority, false);
}

static void set_up(void)
{
    device_init(&device);
    add_flow(&device, &a, 10 * MS, 30 * MS, 1);
    add_flow(&device, &b, 4 * MS, 50 * MS, 2);
}

static void test_tolerance_counts_the_upload_only_while_parameters_are_not_resident(void)
{
    set_up();
    CHECK(needs_exactly(&a, 0, 40 * MS));
    enqueue(&device, &a, 0);
    run_next(&device);
    CHECK(needs_exactly(&a, 0, 10 * MS));
    enqueue(&device, &b, 0);
    CHECK(needs_exactly(&a, 0, (50 + 4 + 30 + 10) * MS));
}

static void test_tolerance_counts_what_is_left_of_active_work_and_what_is_queued_ahead(void)
{
    set_up();
    elk_scheduler_start(&device.scheduler, enqueue(&device, &a, 0), device.now_ns);
    device.now_ns += 3 * MS;
    for (int32_t priority = 0; priority < 3; priority++) enqueue(&device, &a, priority);
    CHECK(needs_exactly(&a, 0, (7 + 30 + 10) * MS));
    CHECK(needs_exactly(&a, 2, (7 + 10 + 10) * MS));
    CHECK(needs_exactly(&a, 3, (7 + 10) * MS));
}

static void finish_after(elk_ticket *ticket, int64_t ns)
{
    elk_scheduler_start(&device.scheduler, ticket, device.now_ns);
    device.now_ns += ns;
    elk_scheduler_finish(&device.scheduler, ticket, device.now_ns, true, 0);
}

static void run_for(elk_flow *flow, int64_t ns)
{
    finish_after(enqueue(&device, flow, 0), ns);
}

static void test_estimates_start_from_cycles_or_else_bytes_and_follow_the_rates(void)
{
    const elk_estimate counted = {.cost = {.cycles = 500000, .bytes = 1000000}};
    const elk_estimate uncounted = {.cost = {.bytes = 1000000}};
    CHECK_EQUAL(elk_estimate_run(&counted, &(elk_rates){500e6, 100e6}, 1) / MS, 1);
    CHECK_EQUAL(elk_estimate_run(&counted, &(elk_rates){125e6, 100e6}, 3) / MS, 12);
    CHECK_EQUAL(elk_estimate_run(&uncounted, &(elk_rates){500e6, 100e6}, 1) / MS, 10);
}

static void test_estimates_follow_measured_times_and_recover_from_one_slow_run(void)
{
    set_up();
    run_for(&a, 20 * MS);
    CHECK(needs_exactly(&a, 0, 20 * MS));
    run_for(&a, 420 * MS);
    a.settings.latency_tolerance_ns = 25 * MS;
    int refusals = 0;
    while (refusals < 100 && !admits(&a, 0, false)) refusals++;
    CHECK(refusals > 0 && refusals < 20);
    a.settings.latency_tolerance_ns = 19 * MS;
    for (int i = 0; i < 100; i++) CHECK(!admits(&a, 0, false));
}

/* A job of `a` with one input of `elements`. Its described shape has 100, and takes 10 ms. */
static elk_ticket *ticket_for(int32_t entry_index, int32_t elements)
{
    elk_tensor_info input = {.element_count = 100};
    const elk_description entry = {{.input_count = 1}, &input, .entry_index = entry_index};
    const elk_job job = {.description = &entry,
                         .batch = 1,
                         .input_shapes = elements == 100 ? NULL : &(elk_shape){1, {elements}}};
    CHECK(device.count < MAX_TICKETS);
    elk_ticket *ticket = &device.tickets[device.count++];
    elk_ticket_init(ticket, &device.scheduler, &a, &job);
    return ticket;
}

static int64_t expected_ns(int32_t entry_index, int32_t elements)
{
    return elk_ticket_run_time(&device.scheduler, ticket_for(entry_index, elements));
}

static void measure(int32_t entry_index, int32_t elements, int64_t ns)
{
    elk_ticket *ticket = ticket_for(entry_index, elements);
    elk_scheduler_enqueue(&device.scheduler, ticket);
    finish_after(ticket, ns);
}

static void test_other_shapes_and_entry_points_have_estimates_of_their_own(void)
{
    set_up();
    measure(ELK_MAIN_ENTRY, 1000, 900 * MS);
    measure(0, 100, 70 * MS);
    CHECK_EQUAL(expected_ns(ELK_MAIN_ENTRY, 100), 10 * MS);
    CHECK_EQUAL(expected_ns(ELK_MAIN_ENTRY, 1000), 900 * MS);
    CHECK_EQUAL(expected_ns(0, 100), 70 * MS);
    CHECK_EQUAL(expected_ns(1, 100), ELK_MICROSECOND);
}

static void test_a_new_shape_gets_the_least_time_that_known_ones_imply(void)
{
    set_up();
    CHECK_EQUAL(expected_ns(ELK_MAIN_ENTRY, 50), 5 * MS);
    CHECK_EQUAL(expected_ns(ELK_MAIN_ENTRY, 5000), 10 * MS);
    measure(ELK_MAIN_ENTRY, 1000, 80 * MS);
    CHECK_EQUAL(expected_ns(ELK_MAIN_ENTRY, 500), 40 * MS);
    CHECK_EQUAL(expected_ns(ELK_MAIN_ENTRY, 110), 10 * MS);
    CHECK_EQUAL(expected_ns(ELK_MAIN_ENTRY, 5000), 80 * MS);
}

static void test_only_the_latest_workloads_are_remembered(void)
{
    set_up();
    for (int32_t entry = 0; entry <= ELK_WORKLOAD_SAMPLES; entry++) measure(entry, 100, 7 * MS);
    CHECK_EQUAL(expected_ns(0, 100), ELK_MICROSECOND);
    CHECK_EQUAL(expected_ns(1, 100), 7 * MS);
}

static void test_tolerance_counts_other_shapes_that_are_active_or_queued_at_their_own_times(void)
{
    set_up();
    measure(ELK_MAIN_ENTRY, 1000, 80 * MS);
    elk_ticket *large[] = {ticket_for(ELK_MAIN_ENTRY, 1000), ticket_for(ELK_MAIN_ENTRY, 1000)};
    for (size_t i = 0; i < 2; i++) elk_scheduler_enqueue(&device.scheduler, large[i]);
    elk_scheduler_start(&device.scheduler, large[0], device.now_ns);
    CHECK(needs_exactly(&a, 0, (80 + 80 + 10) * MS));
    elk_scheduler_withdraw(&device.scheduler, large[1]);
    elk_scheduler_finish(&device.scheduler, large[0], device.now_ns, false, 0);
    CHECK(needs_exactly(&a, 0, 10 * MS));
}

static int refusals_until_admitted(int32_t elements)
{
    int refusals = 0;
    while (refusals < 100 && elk_admit(&device.scheduler, ticket_for(ELK_MAIN_ENTRY, elements),
                                       false, device.now_ns) != ELK_OK)
        refusals++;
    return refusals;
}

/* The first run of a shape also makes its plan. */
static void test_a_shape_is_not_refused_for_good_after_one_slow_run(void)
{
    set_up();
    a.settings.latency_tolerance_ns = 50 * MS;
    measure(ELK_MAIN_ENTRY, 1000, 300 * MS);
    CHECK_EQUAL(refusals_until_admitted(1000), 1);
    measure(ELK_MAIN_ENTRY, 1000, 60 * MS);
    CHECK_EQUAL(refusals_until_admitted(1000), 100);
}

static void set_up_periods(void)
{
    set_up();
    a.settings = (elk_package_settings){
        .period_ns = 100 * MS, .max_execution_ns = 20 * MS, .period_tolerance_ns = 5 * MS};
    b.settings = (elk_package_settings){.period_ns = 500 * MS, .max_execution_ns = 30 * MS};
}

static void test_real_time_admits_only_what_ends_before_the_other_is_due(void)
{
    set_up_periods();
    CHECK(admits(&a, 0, true));
    device.now_ns += (105 - 30) * MS;
    CHECK(admits(&b, 0, true));
    device.now_ns += 1;
    CHECK(!admits(&b, 0, true));
    CHECK(admits(&b, 0, false));
}

static void test_real_time_counts_booked_work_at_its_declared_time(void)
{
    set_up_periods();
    CHECK(admits(&a, 0, true));
    enqueue(&device, &a, 0);
    enqueue(&device, &b, -1);
    device.now_ns += (105 - 20 - 30 - 30) * MS;
    CHECK(admits(&b, 0, true));
    device.now_ns += 1;
    CHECK(!admits(&b, 0, true));
}

static void test_real_time_ignores_a_package_that_is_silent_for_two_further_periods(void)
{
    set_up_periods();
    CHECK(admits(&a, 0, true));
    device.now_ns += 300 * MS;
    CHECK(!admits(&b, 0, true));
    device.now_ns += 1;
    CHECK(admits(&b, 0, true));
}

int main(void)
{
    RUN(test_tolerance_counts_the_upload_only_while_parameters_are_not_resident);
    RUN(test_tolerance_counts_what_is_left_of_active_work_and_what_is_queued_ahead);
    RUN(test_estimates_start_from_cycles_or_else_bytes_and_follow_the_rates);
    RUN(test_estimates_follow_measured_times_and_recover_from_one_slow_run);
    RUN(test_other_shapes_and_entry_points_have_estimates_of_their_own);
    RUN(test_a_new_shape_gets_the_least_time_that_known_ones_imply);
    RUN(test_only_the_latest_workloads_are_remembered);
    RUN(test_tolerance_counts_other_shapes_that_are_active_or_queued_at_their_own_times);
    RUN(test_a_shape_is_not_refused_for_good_after_one_slow_run);
    RUN(test_real_time_admits_only_what_ends_before_the_other_is_due);
    RUN(test_real_time_counts_booked_work_at_its_declared_time);
    RUN(test_real_time_ignores_a_package_that_is_silent_for_two_further_periods);
    return 0;
}
