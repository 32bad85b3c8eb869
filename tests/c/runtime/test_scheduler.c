/* The order in which requests start, on a virtual clock. */
#include "virtual_device.h"

static virtual_device device;
static elk_flow a, b;

/* Two models that evict each other. */
static void set_up(void)
{
    device_init(&device);
    add_flow(&device, &a, 10 * MS, 30 * MS, 1);
    add_flow(&device, &b, 10 * MS, 30 * MS, 2);
}

/* The plainest scheduler there is, to compare with. */
static elk_ticket *best_by_search(const bool *queued)
{
    elk_ticket *best = NULL;
    for (size_t i = 0; i < device.count; i++)
        if (queued[i] && (!best || device.tickets[i].priority > best->priority))
            best = &device.tickets[i];
    return best;
}

static void check_runs_from(const elk_flow *flow, int32_t priority, const bool *queued)
{
    uint64_t runs = 0;
    for (size_t i = 0; i < device.count; i++)
        runs +=
            queued[i] && device.tickets[i].flow == flow && device.tickets[i].priority >= priority;
    CHECK_EQUAL(elk_tree_work_from(flow->ranked, priority).runs, runs);
}

static void test_priority_then_arrival_decides_through_any_submits_and_cancels(void)
{
    for (uint64_t seed = 0; seed < 50; seed++) {
        uint64_t random = seed;
        bool queued[MAX_TICKETS] = {false};
        device_init(&device);
        add_flow(&device, &a, MS, 0, 0);
        add_flow(&device, &b, MS, 0, 0);
        while (device.count < MAX_TICKETS) {
            const int action = random_between(&random, 0, 5);
            const size_t some = (size_t)random_between(&random, 0, MAX_TICKETS - 1);
            if (action < 3) {
                queued[device.count] = true;
                enqueue(&device, some % 2 ? &a : &b, 16 * random_between(&random, -2, 2));
            } else if (action == 3) {
                elk_ticket *expected = best_by_search(queued);
                CHECK(run_next(&device) == expected);
                if (expected) queued[expected - device.tickets] = false;
            } else if (queued[some]) {
                elk_scheduler_withdraw(&device.scheduler, &device.tickets[some]);
                queued[some] = false;
            }
            check_runs_from(&a, random_between(&random, -33, 33), queued);
        }
    }
}

static void test_grouping_saves_uploads_and_delays_nobody_beyond_the_bound(void)
{
    enum { BURST = 200 };
    set_up();
    for (int i = 0; i < BURST; i++) enqueue(&device, i % 2 ? &b : &a, 0);
    int overtaken[BURST] = {0};
    bool done[BURST] = {false};
    for (const elk_ticket *ticket = run_next(&device); ticket; ticket = run_next(&device)) {
        done[ticket - device.tickets] = true;
        for (int older = 0; older < ticket - device.tickets; older++)
            overtaken[older] += !done[older];
    }
    CHECK(device.uploads <= BURST / 4);
    for (int i = 0; i < BURST; i++) CHECK(done[i] && overtaken[i] * 10 * MS <= 100 * MS);
}

static void test_grouping_yields_to_priority_and_to_a_request_that_keeps_its_turn(void)
{
    set_up();
    enqueue(&device, &a, 0);
    run_next(&device);
    elk_ticket *hurried = enqueue(&device, &b, 0);
    elk_ticket *cached = enqueue(&device, &a, 0);
    CHECK(elk_scheduler_next(&device.scheduler) == cached);
    hurried->keeps_turn = true;
    CHECK(elk_scheduler_next(&device.scheduler) == hurried);
    const elk_ticket *urgent = enqueue(&device, &b, 1);
    CHECK(elk_scheduler_next(&device.scheduler) == urgent);
}

static void test_a_stateful_flow_keeps_its_order_and_inherits_its_best_priority(void)
{
    set_up();
    a.in_order = true;
    const elk_ticket *other = enqueue(&device, &b, 3);
    elk_ticket *first = enqueue(&device, &a, 0);
    const elk_ticket *second = enqueue(&device, &a, 5);
    CHECK(elk_scheduler_next(&device.scheduler) == first);
    elk_scheduler_start(&device.scheduler, first, device.now_ns);
    CHECK(elk_scheduler_next(&device.scheduler) == other);
    elk_scheduler_finish(&device.scheduler, first, device.now_ns, false, 0);
    CHECK(run_next(&device) == second);
}

static void test_a_light_client_waits_for_one_request_of_a_flood(void)
{
    elk_turns flood = {0}, light = {0};
    set_up();
    for (int i = 0; i < 100; i++) enqueue_for(&device, &a, 0, &flood);
    for (int i = 0; i < 40; i++) {
        const elk_ticket *ticket = enqueue_for(&device, &a, 0, &light);
        CHECK(run_next(&device)->turns == &flood);
        CHECK(run_next(&device) == ticket);
    }
}

static void test_cancelled_work_does_not_set_a_client_back(void)
{
    elk_turns flood = {0}, fickle = {0};
    set_up();
    for (int i = 0; i < 100; i++) enqueue_for(&device, &a, 0, &flood);
    for (int i = 0; i < 100; i++)
        elk_scheduler_withdraw(&device.scheduler, enqueue_for(&device, &a, 0, &fickle));
    const elk_ticket *ticket = enqueue_for(&device, &a, 0, &fickle);
    run_next(&device);
    CHECK(run_next(&device) == ticket);
}

int main(void)
{
    RUN(test_priority_then_arrival_decides_through_any_submits_and_cancels);
    RUN(test_grouping_saves_uploads_and_delays_nobody_beyond_the_bound);
    RUN(test_grouping_yields_to_priority_and_to_a_request_that_keeps_its_turn);
    RUN(test_a_stateful_flow_keeps_its_order_and_inherits_its_best_priority);
    RUN(test_a_light_client_waits_for_one_request_of_a_flood);
    RUN(test_cancelled_work_does_not_set_a_client_back);
    return 0;
}
