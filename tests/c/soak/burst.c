/* Makes random requests of a model that gives the larger and the smaller of two inputs. */
#include "burst.h"

#include <unistd.h>

#include "check.h"

enum { MAX_ITEMS = 3, SPENT = -1 };
static const int64_t PATIENCE_NS = INT64_C(60) * 1000 * 1000 * 1000;

typedef struct trial {
    uint8_t *memory; /* a, b, larger and smaller, each of `bytes` */
    size_t bytes;
    bool has_deadline;
    elk_request *request;
    elk_status status;
    atomic_int completions; /* SPENT while no request is out */
} trial;

/* They outlive their bursts, so that a second completion still finds one. */
static _Thread_local trial trials[MAX_BURST];

static void count_completion(void *user_data, elk_request *request)
{
    trial *self = user_data;
    CHECK_EQUAL(elk_request_get_state(request), ELK_REQUEST_DONE);
    CHECK_EQUAL(atomic_fetch_add(&self->completions, 1), 0);
}

static void start(trial *self, elk_package *package, uint64_t *random)
{
    elk_request_options options = {.size = sizeof options,
                                   .batch = (uint32_t)random_between(random, 1, MAX_ITEMS),
                                   .priority = random_between(random, -1, 1)};
    self->has_deadline = random_between(random, 0, 9) == 0;
    if (self->has_deadline) options.timeout_ns = INT64_C(1) << random_between(random, 10, 24);

    const size_t bytes =
        options.batch * elk_description_input(elk_package_description(package), 0)->bytes;
    self->bytes = bytes;
    self->memory = calloc(4, bytes);
    CHECK(self->memory);
    for (size_t i = 0; i < 2 * bytes; i++) self->memory[i] = (uint8_t)random_next(random);
    const void *inputs[] = {self->memory, self->memory + bytes};
    void *outputs[] = {self->memory + 2 * bytes, self->memory + 3 * bytes};

    self->request = NULL;
    const int style = random_between(random, 0, 15);
    if (style == 0) {
        self->status = elk_run(package, inputs, outputs, &options);
        return;
    }
    options.flags = style < 4 ? 0 : ELK_REQUEST_WAIT_FOR_ROOM;
    options.on_complete = count_completion;
    options.user_data = self;
    self->completions = 0;
    self->status = elk_submit(package, inputs, outputs, &options, &self->request);
    if (self->status != ELK_OK) CHECK_EQUAL(atomic_exchange(&self->completions, SPENT), 0);
}

static void await_completion(trial *self)
{
    const int64_t give_up_ns = elk_now_ns() + PATIENCE_NS;
    CHECK_OK(elk_request_wait(self->request, PATIENCE_NS));
    while (self->completions == 0) { /* the callback may trail the waiter */
        CHECK(elk_now_ns() < give_up_ns);
        usleep(10);
    }
    CHECK_EQUAL(atomic_exchange(&self->completions, SPENT), 1);
    self->status = elk_request_result(self->request);
    elk_request_release(self->request);
}

static void check_results(const trial *self)
{
    const uint8_t *a = self->memory, *b = a + self->bytes;
    const uint8_t *larger = b + self->bytes, *smaller = larger + self->bytes;
    for (size_t i = 0; i < self->bytes; i++) {
        CHECK_EQUAL(larger[i], a[i] > b[i] ? a[i] : b[i]);
        CHECK_EQUAL(smaller[i], a[i] > b[i] ? b[i] : a[i]);
    }
}

static bool is_explained(const trial *self, const soak_lane *lane)
{
    switch (self->status) {
    case ELK_OK:
    case ELK_CANCELLED:
    case ELK_CLOSED:
    case ELK_QUEUE_FULL: return true;
    case ELK_DEADLINE_EXCEEDED: return self->has_deadline || lane->may_break;
    case ELK_DEVICE_LOST:
    case ELK_DEVICE_FAULT: return lane->may_break;
    default: return false;
    }
}

void run_burst(soak_lane *lane, elk_package *package, int count, uint64_t *random)
{
    bool cancelled[MAX_BURST] = {false};
    for (int i = 0; i < count; i++) start(&trials[i], package, random);
    for (int i = 0; i < count; i++) {
        const int choice = trials[i].request ? random_between(random, 0, 29) : -1;
        if (choice == 0) cancelled[i] = elk_request_cancel(trials[i].request);
        if (choice == 1) elk_request_abort(trials[i].request);
    }
    for (int i = 0; i < count; i++) {
        trial *self = &trials[i];
        if (self->request) await_completion(self);
        if (self->status == ELK_OK) check_results(self);
        if (cancelled[i]) CHECK_EQUAL(self->status, ELK_CANCELLED);
        CHECK(is_explained(self, lane));
        lane->outcomes[self->status]++;
        free(self->memory); /* so that a sanitizer sees any later use */
    }
}
