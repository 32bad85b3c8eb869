/* Whatever threads do to a device, every request completes exactly once, and its buffers are left
 * alone afterwards: its callback frees them, so the sanitizers see any later touch. */
#include <stdatomic.h>

#include "base/os/clock.h"
#include "base/os/thread.h"
#include "check.h"
#include "elkhorn/request.h"

enum { THREADS = 4, ROUNDS = 30, STEPS = 150, KEPT = 8, OUTCOMES = ELK_INTERNAL + 1 };

static const char *uri;
static atomic_int submitted, completed, outcomes[OUTCOMES];

typedef struct call {
    int32_t input, output;
    elk_package *to_close; /* a reference, or NULL */
} call;

static void on_complete(void *user_data, elk_request *request)
{
    call *buffers = user_data;
    CHECK_EQUAL(elk_request_get_state(request), ELK_REQUEST_DONE);
    const elk_status outcome = elk_request_result(request);
    CHECK_EQUAL(buffers->output, outcome == ELK_OK ? buffers->input + 1 : -1);
    if (buffers->to_close) CHECK_OK(elk_package_close(buffers->to_close, true));
    elk_package_release(buffers->to_close);
    free(buffers);
    outcomes[outcome]++;
    completed++;
}

typedef struct user {
    uint64_t random;
    elk_device *device;
    elk_package *packages[2];
    elk_client *client;
    elk_request *kept[KEPT];
} user;

static bool one_in(user *self, int odds)
{
    return random_between(&self->random, 1, odds) == 1;
}

static elk_request_options random_options(user *self)
{
    return (elk_request_options){
        .size = sizeof(elk_request_options),
        .priority = random_between(&self->random, -1, 1),
        .timeout_ns = one_in(self, 3) ? random_between(&self->random, 1, 300000) : 0,
        .flags = one_in(self, 2) ? ELK_REQUEST_WAIT_FOR_ROOM : 0,
        .client = one_in(self, 3) ? self->client : NULL,
    };
}

static void submit(user *self, elk_package *package, elk_request **slot)
{
    call *buffers = malloc(sizeof *buffers);
    CHECK(buffers);
    *buffers =
        (call){random_between(&self->random, 0, 999), -1, one_in(self, 200) ? package : NULL};
    elk_package_retain(buffers->to_close);
    elk_request_options options = random_options(self);
    options.on_complete = on_complete;
    options.user_data = buffers;
    elk_request_release(*slot);
    *slot = NULL;
    const elk_status status = elk_submit(package, (const void *[]){&buffers->input},
                                         (void *[]){&buffers->output}, &options, slot);
    if (status == ELK_OK) {
        submitted++;
        return;
    }
    CHECK(status == ELK_QUEUE_FULL || status == ELK_CLOSED || status == ELK_DEADLINE_EXCEEDED);
    elk_package_release(buffers->to_close);
    free(buffers);
}

static void run(user *self, elk_package *package)
{
    int32_t input = random_between(&self->random, 0, 999), output = -1;
    const elk_request_options options = random_options(self);
    const elk_status status =
        elk_run(package, (const void *[]){&input}, (void *[]){&output}, &options);
    CHECK_EQUAL(output, status == ELK_OK ? input + 1 : -1);
}

static void change_policy(user *self)
{
    elk_device_settings settings = {.size = sizeof settings};
    CHECK_OK(elk_device_get_settings(self->device, &settings));
    settings.max_pending = random_between(&self->random, 1, 30);
    /* Not on load, which a random fault would then fail. */
    const elk_selftest_policy policies[] = {ELK_SELFTEST_NEVER, ELK_SELFTEST_NEVER,
                                            ELK_SELFTEST_EVERY_REQUEST, ELK_SELFTEST_AT_INTERVAL};
    settings.selftest_policy = policies[random_between(&self->random, 0, 3)];
    settings.selftest_interval_ns = ELK_MILLISECOND;
    CHECK_OK(elk_device_set_settings(self->device, &settings));
}

static void act(user *self)
{
    elk_package *package = self->packages[random_between(&self->random, 0, 1)];
    elk_request **slot = &self->kept[random_between(&self->random, 0, KEPT - 1)];
    switch (random_between(&self->random, 0, 29)) {
    case 0: CHECK_OK(elk_device_cancel_all(self->device, NULL)); break;
    case 1: CHECK_OK(elk_device_reset(self->device)); break;
    case 2: elk_package_reset_state(package); break;
    case 3: change_policy(self); break;
    case 4:
    case 5:
        if (*slot) elk_request_abort(*slot);
        break;
    case 6:
    case 7:
        if (*slot && elk_request_cancel(*slot))
            CHECK_EQUAL(elk_request_result(*slot), ELK_CANCELLED);
        break;
    case 8:
    case 9:
    case 10: run(self, package); break;
    default: submit(self, package, slot);
    }
}

static void use_one_handle(user *self)
{
    CHECK_OK(elk_device_open(uri, NULL, &self->device));
    CHECK_OK(elk_client_create(self->device, 3, &self->client));
    for (size_t i = 0; i < ELK_COUNT_OF(self->packages); i++) {
        const uint8_t model = (uint8_t)random_between(&self->random, 0, 4);
        CHECK_OK(elk_package_load(self->device, &model, 1, NULL, &self->packages[i]));
    }
    elk_package_add_known_answer(self->packages[0], (const void *[]){&(int32_t){1}},
                                 (const void *[]){&(int32_t){2}}, 0);
    for (int step = 0; step < STEPS; step++) act(self);

    if (one_in(self, 2)) {
        CHECK_OK(elk_device_close(self->device, one_in(self, 2)));
        for (size_t i = 0; i < KEPT; i++)
            if (self->kept[i]) CHECK_EQUAL(elk_request_get_state(self->kept[i]), ELK_REQUEST_DONE);
    }
    elk_client_release(self->client);
    elk_device_release(self->device);
    for (size_t i = 0; i < ELK_COUNT_OF(self->packages); i++)
        elk_package_release(self->packages[i]);
    for (size_t i = 0; i < KEPT; i++) elk_request_release(self->kept[i]);
}

static void *use(void *argument)
{
    for (int round = 0; round < ROUNDS; round++)
        use_one_handle(&(user){.random = *(uint64_t *)argument * ROUNDS + (uint64_t)round});
    return NULL;
}

static void count_device(void *count, const elk_device_info *info)
{
    (void)info;
    ++*(int *)count;
}

/* A close that a callback began ends in the background. */
static void wait_until_closed(void)
{
    const int64_t deadline_ns = elk_deadline_in(60 * ELK_SECOND);
    for (int open = 1; open;) {
        CHECK(elk_now_ns() < deadline_ns);
        open = 0;
        CHECK_OK(elk_list_opened_devices(count_device, &open));
        elk_sleep_until(elk_deadline_in(50 * ELK_MILLISECOND));
    }
}

static void stress(const char *device)
{
    uri = device;
    for (size_t i = 0; i < OUTCOMES; i++) outcomes[i] = 0;
    pthread_t threads[THREADS];
    uint64_t seeds[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        seeds[i] = i;
        CHECK_OK(elk_thread_start("user", use, &seeds[i], &threads[i]));
    }
    for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    wait_until_closed();
    CHECK_EQUAL(completed, submitted);
    const elk_status reached[] = {ELK_OK, ELK_CANCELLED, ELK_DEADLINE_EXCEEDED, ELK_DEVICE_FAULT,
                                  ELK_DEVICE_LOST};
    for (size_t i = 0; i < ELK_COUNT_OF(reached); i++) CHECK(outcomes[reached[i]] > 0);
}

static void test_every_request_completes_exactly_once(void)
{
    stress("fake");
}

static void test_so_does_every_request_of_a_pool(void)
{
    stress("pool:fake:0+fake:1");
}

static void test_structs_of_an_older_or_a_newer_program_are_read_by_their_size(void)
{
    struct {
        elk_open_options known;
        uint64_t later;
    } options = {{.size = offsetof(elk_open_options, threads), .threads = -1}, 0};
    elk_device *device;
    CHECK_OK(elk_device_open("fake", &options.known, &device));
    elk_device_release(device);
    options.known = (elk_open_options){.size = sizeof options};
    CHECK_OK(elk_device_open("fake", &options.known, &device));
    elk_device_release(device);
    options.later = 1;
    CHECK_FAILS(elk_device_open("fake", &options.known, &device), ELK_UNSUPPORTED, "later");
    options.known.size = 0;
    CHECK_FAILS(elk_device_open("fake", &options.known, &device), ELK_INVALID_ARGUMENT, "sizeof");
}

int main(void)
{
    elk_set_verbosity(0);
    RUN(test_structs_of_an_older_or_a_newer_program_are_read_by_their_size);
    RUN(test_every_request_completes_exactly_once);
    RUN(test_so_does_every_request_of_a_pool);
    return 0;
}
