/* The pool backend: sends each job to a member, and to another if that one fails or lags. */
#include "backends/composite/pool/backend.h"

#include "backends/composite/pool/names.h"
#include "backends/composite/pool/takeover.h"
#include "backends/composite/shapes.h"

/* Far above what real faults cause. It stops a member that cancels whatever it is given. */
enum { MAX_RECALLS = ELK_MAX_MEMBERS };

static elk_pool *pool_of(elk_backend *backend)
{
    return ELK_CONTAINER(backend, elk_pool, group.base);
}

/* Whether another member might succeed. A deadline here is a watchdog's, or a member's refusal. */
static bool is_members_failure(elk_status status)
{
    return status != ELK_OK && status != ELK_INVALID_ARGUMENT && status != ELK_INVALID_MODEL;
}

static uint64_t set_of(const elk_pool_program *program, const elk_replica *replica)
{
    return UINT64_C(1) << (replica - program->replicas);
}

/* Notes how the latest replica ended, and returns whether to try another. */
static bool should_move(elk_pool_job *pool_job, elk_status status)
{
    const elk_pool_program *program = elk_pool_program_of(pool_job->job->program);
    if (!is_members_failure(status) || program->stateful) return false;
    if (status == ELK_CANCELLED && ++pool_job->recalls <= MAX_RECALLS) return true;
    if (!pool_job->failed) elk_error_save(&pool_job->failure, status);
    pool_job->failed |= set_of(program, pool_job->place.replica);
    return true;
}

static elk_status place_output(void *job, size_t index, const elk_shape *shape, void **out_data)
{
    return elk_job_output(job, index, shape, out_data);
}

static void on_return(void *user_data, elk_status status);

/* Forwards the job to the best member that has not failed it. */
static elk_status send(elk_pool_job *pool_job)
{
    elk_status status;
    elk_job *job = pool_job->job;
    elk_pool_program *program = elk_pool_program_of(job->program);
    elk_pool *pool = program->pool;
    elk_forwarding forwarding = {.batch = job->batch,
                                 .input_shapes = job->input_shapes,
                                 .inputs = job->inputs,
                                 .outputs = job->outputs,
                                 .place_output = place_output,
                                 .flags = job->flags,
                                 .on_return = on_return,
                                 .user_data = job};
    do {
        if (elk_job_check(job) != ELK_OK) return ELK_CANCELLED;
        const uint64_t excluded =
            pool_job->taken_over ? ~set_of(program, pool_job->place.standby) : pool_job->failed;
        pool_job->taken_over = false;
        const elk_placement place = pool_job->place = elk_pool_choose(program, job, excluded);
        if (!place.replica) return elk_error_restore(&pool_job->failure);
        forwarding.package = place.replica->package;
        forwarding.entry = elk_same_entry(forwarding.package, job->description);
        status = elk_job_forward(job, &forwarding); /* which may end the job */
        if (status == ELK_OK) elk_takeover_watch(pool, place);
    } while (status != ELK_OK && should_move(pool_job, status));
    return status;
}

static bool is_movable_from(void *member, elk_job *job)
{
    const elk_pool_job *pool_job = job->context;
    return !elk_pool_program_of(job->program)->stateful &&
           elk_replica_device(pool_job->place.replica) == member;
}

/* What is queued on a member that has failed would wait for its recovery. */
static void move_jobs_off(elk_pool *pool, elk_device *member, elk_status status)
{
    if (elk_device_is_healthy(member) || elk_group_count_healthy(&pool->group) == 0) return;
    elk_error failure;
    elk_error_save(&failure, status);
    elk_recall_jobs(pool->group.engine, is_movable_from, member);
    elk_error_restore(&failure);
}

static void note_success(elk_pool *pool, const elk_pool_job *done)
{
    const elk_device_info *info = elk_device_get_info(elk_replica_device(done->place.replica));
    if (info->accelerator) pool->group.latest_chip = info;
    elk_takeover_offer(pool, done);
}

static void on_return(void *user_data, elk_status status)
{
    elk_job *job = user_data;
    elk_pool_job *pool_job = job->context;
    elk_pool *pool = elk_pool_program_of(job->program)->pool;
    if (status == ELK_OK)
        note_success(pool, pool_job);
    else if (is_members_failure(status) && status != ELK_CANCELLED)
        move_jobs_off(pool, elk_replica_device(pool_job->place.replica), status);
    if (should_move(pool_job, status)) {
        status = send(pool_job);
        if (status == ELK_OK) return;
    }
    free(pool_job);
    elk_job_complete(job, status);
}

static elk_status pool_start(elk_backend *backend, elk_job *job)
{
    (void)backend;
    ELK_TRY(elk_job_pin(job));
    elk_pool_job *pool_job = malloc(sizeof *pool_job);
    if (!pool_job) return elk_out_of_memory();
    *pool_job = (elk_pool_job){
        .job = job,
        .failure = {.status = ELK_UNSUPPORTED, .message = "no member can run this request"}};
    job->context = pool_job;
    const elk_status status = send(pool_job);
    if (status != ELK_OK) free(pool_job);
    return status;
}

static elk_status pool_load(elk_backend *backend, const elk_model_source *source,
                            elk_program **out_program)
{
    elk_pool_program *program;
    ELK_TRY(elk_pool_program_create(pool_of(backend), source, &program));
    *out_program = &program->base;
    return ELK_OK;
}

static elk_status pool_instantiate(elk_backend *backend, elk_program *origin,
                                   elk_program **out_program)
{
    (void)backend;
    elk_pool_program *program;
    ELK_TRY(elk_pool_program_instantiate(elk_pool_program_of(origin), &program));
    *out_program = &program->base;
    return ELK_OK;
}

/* Asks the healthy members first. A twin would describe its own plan, and not the model's. */
static elk_status pool_describe(elk_backend *backend, elk_program *base,
                                const elk_description *entry, const elk_shape *input_shapes,
                                elk_description **out_description)
{
    (void)backend;
    const elk_pool_program *program = elk_pool_program_of(base);
    elk_error failure = {.status = ELK_OK};
    uint64_t asked = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < base->copies; i++) {
            const elk_replica *replica = &program->replicas[i];
            if (asked >> i & 1 || replica->is_twin || !replica->runs_every_call ||
                (pass == 0 && !elk_device_is_healthy(elk_replica_device(replica))))
                continue;
            asked |= UINT64_C(1) << i;
            const elk_status status =
                elk_describe_shapes(replica->package, entry, input_shapes, out_description);
            if (!is_members_failure(status) || status == ELK_CANCELLED) return status;
            if (failure.status == ELK_OK) elk_error_save(&failure, status);
        }
    }
    return elk_error_restore(&failure);
}

static void pool_unload(elk_backend *backend, elk_program *program)
{
    (void)backend;
    elk_pool_program_destroy(elk_pool_program_of(program));
}

static elk_status pool_reset_state(elk_backend *backend, elk_program *program)
{
    (void)backend;
    return elk_package_reset_state(elk_pool_program_of(program)->replicas[0].package);
}

static void pool_prefer(elk_backend *backend, elk_preference preference)
{
    const elk_group *group = elk_group_of(backend);
    for (size_t i = 0; i < group->count; i++)
        elk_member_prefer(group->members[i].device, preference);
}

static bool pool_is_healthy(elk_backend *backend)
{
    return elk_group_count_healthy(elk_group_of(backend)) > 0;
}

static int64_t pool_forecast(elk_backend *backend, const elk_program *program, const elk_job *job)
{
    (void)backend;
    return elk_pool_soonest(elk_pool_program_of(program), job);
}

static const char *pool_name_copy(const elk_program *program, uint32_t copy)
{
    return elk_package_uri(elk_pool_program_of(program)->replicas[copy - 1].package);
}

static void pool_close(elk_backend *backend)
{
    elk_pool *pool = pool_of(backend);
    elk_takeover_stop(pool);
    elk_group_release_members(&pool->group);
    elk_condition_destroy(&pool->wake);
    elk_mutex_destroy(&pool->lock);
    free(pool);
}

static const elk_backend_ops pool_ops = {
    .close = pool_close,
    .load = pool_load,
    .instantiate = pool_instantiate,
    .describe = pool_describe,
    .unload = pool_unload,
    .start = pool_start,
    .reset_state = pool_reset_state,
    .reset = elk_group_reset,
    .selftest = elk_group_selftest,
    .prefer = pool_prefer,
    .read_stats = elk_group_read_stats,
    .list_members = elk_group_list_members,
    .list_served_names = elk_pool_list_served_names,
    .list_member_stats = elk_group_list_member_stats,
    .assume_rates = elk_group_assume_rates,
    .is_healthy = pool_is_healthy,
    .name_copy = pool_name_copy,
    .forecast = pool_forecast,
};

elk_pool *elk_pool_create(void)
{
    elk_pool *pool = calloc(1, sizeof *pool);
    if (!pool) return NULL;
    pool->group.base.ops = &pool_ops;
    elk_mutex_init(&pool->lock);
    elk_condition_init(&pool->wake);
    return pool;
}
