/* The device "fake": it holds two jobs, dawdles and fails at random, and adds 1 to an int32.
 * A model is one byte, which is its cache token; an odd one makes it stateful, and "S" gives the
 * sum of its inputs so far instead. "V" takes a vector of three or more, and adds 1 to each
 * element.
 *
 * "fake:slow" takes 20 ms a job, and "fake:late" is out of reach for its first load. "fake:sound"
 * never fails, and "fake:stuck" resets and tests itself until it is interrupted. "fake:deaf" opens
 * likewise, and "fake:pair..." only once another such device is being opened too. "fake:grumpy"
 * warns when it opens. */
#include <stdatomic.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/os/thread.h"
#include "check.h"
#include "format/model_bytes.h"
#include "runtime/backend.h"

enum { CAPACITY = 2 };

typedef struct fake {
    elk_backend base;
    elk_engine *engine;
    bool slow, sound, stuck;
    atomic_bool unreachable;
    pthread_t worker;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t wake;
    elk_link jobs;
    int held;
    bool closing;
    uint64_t random;
} fake;

typedef struct fake_program {
    elk_program base;
    bool sums;
    int32_t sum;
} fake_program;

static bool one_in(fake *device, int odds)
{
    if (device->sound) return false;
    pthread_mutex_lock(&device->lock);
    const bool hit = random_between(&device->random, 1, odds) == 1;
    pthread_mutex_unlock(&device->lock);
    return hit;
}

static elk_status add_to_each(elk_job *job)
{
    void *sums;
    ELK_TRY(elk_job_output(job, 0, &job->input_shapes[0], &sums));
    for (int32_t i = 0; i < job->input_shapes[0].dims[0]; i++)
        ((int32_t *)sums)[i] = ((const int32_t *)job->inputs[0])[i] + 1;
    return ELK_OK;
}

static elk_status compute(fake *device, elk_job *job)
{
    ELK_TRY(elk_job_pin(job));
    const int32_t value = *(const int32_t *)job->inputs[0];
    elk_job_unpin(job);
    if (device->slow) elk_sleep_until(elk_deadline_in(20 * ELK_MILLISECOND));
    if (one_in(device, 4)) elk_sleep_until(elk_deadline_in(50 * ELK_MICROSECOND));
    ELK_TRY(elk_job_check(job));
    if (one_in(device, 30)) {
        elk_engine_fault(device->engine, elk_fail(ELK_DEVICE_FAULT, "a random fault"));
        elk_engine_recovered(device->engine);
        return ELK_DEVICE_FAULT;
    }
    ELK_TRY(elk_job_pin(job));
    if (job->input_shapes) return add_to_each(job);
    fake_program *program = ELK_CONTAINER(job->program, fake_program, base);
    int32_t *sum = program->sums ? &program->sum : NULL;
    if (sum) *sum += value;
    *(int32_t *)job->outputs[0] = sum ? *sum : value + 1;
    return ELK_OK;
}

static void hold(fake *device, int change)
{
    pthread_mutex_lock(&device->lock);
    device->held += change;
    CHECK(device->held <= CAPACITY);
    pthread_mutex_unlock(&device->lock);
}

static void perform(fake *device, elk_job *job)
{
    const elk_status status = compute(device, job);
    hold(device, -1);
    elk_job_complete(job, status);
}

static void *work(void *argument)
{
    fake *device = argument;
    for (;;) {
        pthread_mutex_lock(&device->lock);
        while (elk_list_empty(&device->jobs) && !device->closing)
            pthread_cond_wait(&device->wake, &device->lock);
        elk_link *link = device->jobs.next;
        elk_list_remove(link);
        pthread_mutex_unlock(&device->lock);
        if (link == &device->jobs) return NULL;
        perform(device, ELK_CONTAINER(link, elk_job, link));
    }
}

static elk_status fake_start(elk_backend *backend, elk_job *job)
{
    fake *device = ELK_CONTAINER(backend, fake, base);
    if (one_in(device, 50)) return elk_fail(ELK_DEVICE_LOST, "a random refusal");
    hold(device, 1);
    pthread_mutex_lock(&device->lock);
    elk_list_insert_before(&device->jobs, &job->link);
    pthread_cond_signal(&device->wake);
    pthread_mutex_unlock(&device->lock);
    return ELK_OK;
}

static elk_status fake_run_inline(elk_backend *backend, elk_job *job)
{
    fake *device = ELK_CONTAINER(backend, fake, base);
    hold(device, 1);
    perform(device, job);
    return ELK_OK;
}

static elk_status check_idle(elk_backend *backend)
{
    fake *device = ELK_CONTAINER(backend, fake, base);
    pthread_mutex_lock(&device->lock);
    CHECK_EQUAL(device->held, 0);
    pthread_mutex_unlock(&device->lock);
    return ELK_OK;
}

static elk_status reset_or_test(elk_backend *backend)
{
    check_idle(backend);
    return ELK_CONTAINER(backend, fake, base)->stuck ? elk_sleep_interruptibly(ELK_FOREVER)
                                                     : ELK_OK;
}

static elk_status fake_load(elk_backend *backend, const elk_model_source *source,
                            elk_program **out_program)
{
    static elk_tensor_info number = {
        .name = "n", .dtype = ELK_INT32, .rank = 1, .shape = {1}, .element_count = 1, .bytes = 4};
    /* Its default length is not 1, so that a longer vector is not taken for a batch. */
    static elk_tensor_info vector = {.name = "n",
                                     .dtype = ELK_INT32,
                                     .rank = 1,
                                     .shape = {2},
                                     .shape_signature = {-1},
                                     .element_count = 2,
                                     .bytes = 8};
    if (atomic_exchange(&ELK_CONTAINER(backend, fake, base)->unreachable, false))
        return elk_fail(ELK_DEVICE_LOST, "out of reach");
    fake_program *program = calloc(1, sizeof *program);
    elk_description *description = elk_description_create();
    CHECK(program && description);
    description->inputs = description->outputs = source->data[0] == 'V' ? &vector : &number;
    description->summary.input_count = description->summary.output_count = 1;
    description->summary.stateful = source->data[0] % 2;
    program->base = (elk_program){.description = description, .cache_token = source->data[0]};
    program->sums = source->data[0] == 'S';
    *out_program = &program->base;
    return ELK_OK;
}

static elk_status fake_instantiate(elk_backend *backend, elk_program *origin,
                                   elk_program **out_program)
{
    (void)backend;
    fake_program *program = calloc(1, sizeof *program);
    elk_description *description = elk_description_copy(origin->description);
    CHECK(program && description);
    program->base = (elk_program){.description = description, .cache_token = origin->cache_token};
    program->sums = ELK_CONTAINER(origin, fake_program, base)->sums;
    *out_program = &program->base;
    return ELK_OK;
}

static void fake_unload(elk_backend *backend, elk_program *program)
{
    (void)backend;
    free(program);
}

static elk_status fake_reset_state(elk_backend *backend, elk_program *program)
{
    (void)backend;
    CHECK(program->description->summary.stateful);
    ELK_CONTAINER(program, fake_program, base)->sum = 0;
    return ELK_OK;
}

static elk_status fake_save_state(elk_backend *backend, elk_program *program, void **out_snapshot)
{
    (void)backend;
    int32_t *sum = malloc(sizeof *sum);
    CHECK(sum);
    *sum = ELK_CONTAINER(program, fake_program, base)->sum;
    *out_snapshot = sum;
    return ELK_OK;
}

static void fake_restore_state(elk_backend *backend, elk_program *program, void *snapshot)
{
    (void)backend;
    ELK_CONTAINER(program, fake_program, base)->sum = *(int32_t *)snapshot;
}

static void fake_close(elk_backend *backend)
{
    fake *device = ELK_CONTAINER(backend, fake, base);
    check_idle(backend);
    pthread_mutex_lock(&device->lock);
    device->closing = true;
    pthread_cond_signal(&device->wake);
    pthread_mutex_unlock(&device->lock);
    pthread_join(device->worker, NULL);
    free(device);
}

static void wait_for_partner(void)
{
    static atomic_int arrivals;
    const int arrival = ++arrivals;
    const int64_t deadline_ns = elk_deadline_in(60 * ELK_SECOND);
    while (arrivals < arrival + arrival % 2) {
        CHECK(elk_now_ns() < deadline_ns);
        elk_sleep_until(elk_deadline_in(ELK_MILLISECOND));
    }
}

static elk_status fake_open(const elk_device_info *info, const elk_open_options *options,
                            elk_engine *engine, elk_backend **out_backend)
{
    static const elk_backend_ops ops = {.close = fake_close,
                                        .load = fake_load,
                                        .instantiate = fake_instantiate,
                                        .unload = fake_unload,
                                        .start = fake_start,
                                        .run_inline = fake_run_inline,
                                        .reset_state = fake_reset_state,
                                        .save_state = fake_save_state,
                                        .restore_state = fake_restore_state,
                                        .free_snapshot = free,
                                        .reset = reset_or_test,
                                        .selftest = reset_or_test};
    static atomic_uint opens;
    (void)options;
    if (strcmp(info->uri, "fake:deaf") == 0) return elk_sleep_interruptibly(ELK_FOREVER);
    if (strstr(info->uri, "fake:pair")) wait_for_partner();
    if (strcmp(info->uri, "fake:grumpy") == 0) elk_log(ELK_LOG_WARNING, "a warning of an open");
    fake *device = malloc(sizeof *device);
    CHECK(device);
    *device = (fake){
        .base = {&ops, .capabilities = ELK_CAN_RESET | ELK_CAN_SELFTEST, .capacity = CAPACITY},
        .engine = engine,
        .slow = strcmp(info->uri, "fake:slow") == 0,
        .sound = strcmp(info->uri, "fake:sound") == 0,
        .stuck = strcmp(info->uri, "fake:stuck") == 0,
        .unreachable = strcmp(info->uri, "fake:late") == 0,
        .random = opens++,
    };
    pthread_mutex_init(&device->lock, NULL);
    pthread_cond_init(&device->wake, NULL);
    elk_list_init(&device->jobs);
    CHECK_OK(elk_thread_start("fake", work, device, &device->worker));
    *out_backend = &device->base;
    return ELK_OK;
}

static elk_status fake_find(const char *address, elk_device_visitor visit, void *user_data)
{
    elk_device_info info = {.kind = "fake"};
    snprintf(info.uri, sizeof info.uri, "fake%s%s", address[0] ? ":" : "", address);
    visit(user_data, &info);
    return ELK_OK;
}

static const elk_driver fake_driver = {.scheme = "fake", .find = fake_find, .open = fake_open};
extern const elk_driver elk_pool_driver;
const elk_driver *const elk_drivers[] = {&fake_driver, &elk_pool_driver, NULL};

/* The runtime is built without the parser. */
elk_status elk_model_file_open_shared(elk_model_bytes *bytes, elk_model_file **out_file)
{
    (void)bytes, (void)out_file;
    return elk_fail(ELK_INVALID_MODEL, "a fake model is no .tflite file");
}
