/* The remote device's backend. Its loop waits for all the jobs in flight, and two more threads
 * watch the servers' health and the overdue calls. */
#include "client/backend.h"

#include "client/host.h"
#include "client/inference.h"
#include "client/model.h"
#include "client/monitor.h"
#include "client/servers.h"

/* What estimates assume until times have been measured: gigabit Ethernet. */
#define NOMINAL_BANDWIDTH 110e6

#define HEALTH_INTERVAL_NS ELK_SECOND

/* For this long after a request found no server, the next ones fail without looking. So a queue
 * fails at once, instead of waiting for a connection request by request. */
#define OUTAGE_MEMORY_NS (10 * ELK_MILLISECOND)

enum {
    /* Besides those on a server's device: one on its way there, and one on its way back. */
    JOBS_IN_TRANSIT = 2,
    MAX_CAPACITY = 64,

    /* The others change the device for every client, or promise what one client cannot. */
    SERVER_CAPABILITIES = ELK_CAN_RUN_COMPILED | ELK_CAN_GUARD | ELK_CAN_READ_TEMPERATURE,
    OWN_CAPABILITIES = ELK_CAN_SELFTEST | ELK_CAN_LOAD_BY_NAME,
};

typedef struct remote_backend {
    elk_backend base;
    elk_engine *engine;
    elk_channel channel;
    elk_loop *loop;
    elk_thread watchers[2];
    int watcher_count;

    elk_mutex lock;
    elk_condition is_closing;
    atomic_bool closing; /* set under lock */

    elk_mutex health_lock; /* orders the reports to the engine */
    atomic_bool faulted;   /* set under health_lock */
    _Atomic int64_t outage_until_ns;
} remote_backend;

static remote_backend *remote_of(elk_backend *backend)
{
    return ELK_CONTAINER(backend, remote_backend, base);
}

static void report_health(remote_backend *remote, elk_status status)
{
    const bool faulted = status != ELK_OK;
    if (remote->faulted == faulted) return;
    elk_mutex_lock(&remote->health_lock);
    if (atomic_exchange(&remote->faulted, faulted) != faulted) {
        if (faulted)
            elk_host->engine_fault(remote->engine, status);
        else
            elk_host->engine_recovered(remote->engine);
    }
    elk_mutex_unlock(&remote->health_lock);
}

static elk_status check_open(void *context)
{
    const remote_backend *remote = context;
    return remote->closing ? elk_fail(ELK_CLOSED, "the device is closing") : ELK_OK;
}

/* False once the backend is closing. */
static bool await_next_check(remote_backend *remote)
{
    const int64_t due_ns = elk_deadline_in(HEALTH_INTERVAL_NS);
    elk_mutex_lock(&remote->lock);
    while (!remote->closing &&
           elk_condition_wait_until(&remote->is_closing, &remote->lock, due_ns)) {
    }
    elk_mutex_unlock(&remote->lock);
    return !remote->closing;
}

static void *watch_health(void *argument)
{
    remote_backend *remote = argument;
    while (await_next_check(remote)) {
        const elk_status status = elk_servers_check_health(&remote->channel, remote->faulted,
                                                           (elk_waiter){check_open, remote});
        /* A server that is too busy to answer is alive. */
        if (!remote->closing && status != ELK_QUEUE_FULL) report_health(remote, status);
    }
    return NULL;
}

static void *watch_overdue_calls(void *argument)
{
    remote_backend *remote = argument;
    elk_monitor_run(&remote->channel, (elk_waiter){check_open, remote});
    return NULL;
}

static void complete_job(elk_job *job, elk_outcome outcome)
{
    remote_backend *remote = job->context;
    const bool unreachable =
        outcome.remedy == ELK_REMEDY_RECONNECT || outcome.remedy == ELK_REMEDY_GIVE_UP;
    if (unreachable || outcome.status == ELK_OK) report_health(remote, outcome.status);
    if (unreachable) remote->outage_until_ns = elk_deadline_in(OUTAGE_MEMORY_NS);
    elk_host->job_complete(job, outcome.status);
}

static elk_status remote_start(elk_backend *backend, elk_job *job)
{
    remote_backend *remote = remote_of(backend);
    if (elk_now_ns() < remote->outage_until_ns)
        return elk_fail(ELK_DEVICE_LOST, "cannot reach %s", remote->channel.uri);
    job->context = remote;
    return elk_inference_start(remote->loop, job, complete_job);
}

static void remote_close(elk_backend *backend)
{
    remote_backend *remote = remote_of(backend);
    elk_mutex_lock(&remote->lock);
    remote->closing = true;
    elk_mutex_unlock(&remote->lock);
    elk_condition_broadcast(&remote->is_closing);
    elk_overdue_stop(remote->channel.overdue);
    for (int i = 0; i < remote->watcher_count; i++) elk_thread_join(remote->watchers[i]);
    elk_loop_destroy(remote->loop);
    elk_mutex_destroy(&remote->health_lock);
    elk_condition_destroy(&remote->is_closing);
    elk_mutex_destroy(&remote->lock);
    elk_channel_close(&remote->channel);
    free(remote);
}

static elk_status remote_load(elk_backend *backend, const elk_model_source *source,
                              elk_program **out_program)
{
    elk_remote_model *model;
    ELK_TRY(elk_remote_model_load(&remote_of(backend)->channel, source, &model));
    *out_program = &model->base;
    return ELK_OK;
}

static elk_status remote_instantiate(elk_backend *backend, elk_program *program,
                                     elk_program **out_program)
{
    (void)backend;
    elk_remote_model *model;
    ELK_TRY(elk_remote_model_instantiate(elk_remote_model_of(program), &model));
    *out_program = &model->base;
    return ELK_OK;
}

static elk_status remote_describe(elk_backend *backend, elk_program *program,
                                  const elk_description *entry, const elk_shape *input_shapes,
                                  elk_description **out_description)
{
    (void)backend;
    return elk_served_file_describe(elk_remote_model_of(program)->file, entry, input_shapes,
                                    out_description);
}

static void remote_unload(elk_backend *backend, elk_program *program)
{
    (void)backend;
    elk_remote_model_destroy(elk_remote_model_of(program));
}

static elk_status remote_reset_state(elk_backend *backend, elk_program *program)
{
    (void)backend;
    elk_remote_model_of(program)->state = ELK_STATE_INITIAL;
    return ELK_OK;
}

static elk_status remote_selftest(elk_backend *backend)
{
    return elk_servers_check_health(&remote_of(backend)->channel, false, (elk_waiter){0});
}

static void remote_read_stats(elk_backend *backend, elk_device_stats *stats)
{
    remote_backend *remote = remote_of(backend);
    if (!remote->faulted) elk_servers_read_stats(&remote->channel, stats);
}

static elk_status remote_list_members(elk_backend *backend, elk_device_visitor visit,
                                      void *user_data)
{
    return elk_servers_list_members(&remote_of(backend)->channel, visit, user_data);
}

static elk_status remote_list_names(elk_backend *backend, elk_name_visitor visit, void *user_data)
{
    return elk_servers_list_names(&remote_of(backend)->channel, visit, user_data);
}

static const elk_backend_ops remote_ops = {
    .close = remote_close,
    .load = remote_load,
    .instantiate = remote_instantiate,
    .describe = remote_describe,
    .unload = remote_unload,
    .start = remote_start,
    .reset_state = remote_reset_state,
    .selftest = remote_selftest,
    .read_stats = remote_read_stats,
    .list_members = remote_list_members,
    .list_served_names = remote_list_names,
};

/* Few jobs are sent ahead, because those that stay here can still be cancelled and overtaken. */
static void set_capacity(remote_backend *remote, const elk_survey *survey)
{
    uint32_t capabilities = SERVER_CAPABILITIES;
    size_t jobs_a_server = 1;
    for (int i = 0; i < survey->count; i++) {
        const Elkhorn__V1__ServerDescription *server = survey->servers[i];
        const size_t wanted = elk_min_size(server->capacity, MAX_CAPACITY) + JOBS_IN_TRANSIT;
        jobs_a_server = elk_max_size(jobs_a_server, elk_min_size(wanted, server->client_queue));
        capabilities &= server->capabilities;
    }
    const size_t servers = elk_max_size((size_t)survey->count, (size_t)remote->channel.servers);
    remote->channel.hides_servers = survey->count > remote->channel.servers;
    remote->base.capabilities = capabilities | OWN_CAPABILITIES;
    remote->base.capacity = (int)elk_min_size(servers * jobs_a_server, MAX_CAPACITY);
}

static elk_status add_watcher(remote_backend *remote, const char *name, void *(*body)(void *))
{
    ELK_TRY(elk_thread_start(name, body, remote, &remote->watchers[remote->watcher_count]));
    remote->watcher_count++;
    return ELK_OK;
}

static elk_status connect_and_start(remote_backend *remote)
{
    elk_survey survey = {0};
    const elk_status status = elk_servers_meet(&remote->channel, &survey);
    if (status == ELK_OK) set_capacity(remote, &survey);
    elk_arena_free(&survey.arena);
    ELK_TRY(status);
    ELK_TRY(elk_loop_create(&remote->loop));
    ELK_TRY(add_watcher(remote, "elk-overdue", watch_overdue_calls));
    return add_watcher(remote, "elk-health", watch_health);
}

elk_status elk_remote_open(const elk_device_info *info, const elk_open_options *options,
                           elk_engine *engine, elk_backend **out_backend)
{
    elk_channel channel;
    ELK_TRY(elk_channel_open(info->uri, options, &channel));
    remote_backend *remote = malloc(sizeof *remote);
    if (!remote) {
        elk_channel_close(&channel);
        return elk_out_of_memory();
    }
    *remote = (remote_backend){.base = {.ops = &remote_ops, .bandwidth = NOMINAL_BANDWIDTH},
                               .engine = engine,
                               .channel = channel};
    elk_mutex_init(&remote->lock);
    elk_condition_init(&remote->is_closing);
    elk_mutex_init(&remote->health_lock);

    const elk_status status = connect_and_start(remote);
    if (status == ELK_OK)
        *out_backend = &remote->base;
    else
        remote_close(&remote->base);
    return status;
}
