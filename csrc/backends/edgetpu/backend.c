/* An Edge TPU on any bus, as the runtime sees it. */
#include "backends/edgetpu/chip.h"
#include "backends/edgetpu/executor.h"
#include "backends/edgetpu/program.h"
#include "base/os/thread.h"

typedef struct tpu_backend {
    elk_backend base;
    elk_tpu_hardware hardware;
    elk_cache_groups cache_groups;
    elk_tpu_executor *executor;
    elk_thread_pool *pool;
    int threads;
    bool halted;
} tpu_backend;

static tpu_backend *tpu_of(elk_backend *backend)
{
    return ELK_CONTAINER(backend, tpu_backend, base);
}

static void tpu_close(elk_backend *backend)
{
    tpu_backend *tpu = tpu_of(backend);
    elk_tpu_executor_destroy(tpu->executor);
    elk_tpu_hardware_close(&tpu->hardware);
    if (tpu->pool) elk_thread_pool_destroy(tpu->pool);
    elk_cache_groups_destroy(&tpu->cache_groups);
    free(tpu);
}

static void join_cache_groups(tpu_backend *tpu, elk_tpu_program *program)
{
    for (size_t i = 0; i < program->model->step_count; i++) {
        const elk_dwn1 *package = &program->model->steps[i].package;
        elk_cache_member *member = &program->residencies[i].member;
        elk_cache_groups_join(&tpu->cache_groups, member, package);
        if (package->caching) program->host.base.cache_token = member->group;
    }
}

static elk_status tpu_load(elk_backend *backend, const elk_model_source *source,
                           elk_program **out_program)
{
    tpu_backend *tpu = tpu_of(backend);
    elk_tpu_bus *bus = tpu->hardware.bus;
    elk_tpu_program *program;
    ELK_TRY(elk_tpu_program_create(source, tpu->threads, &program));
    if (bus->ops->load && program->model->step_count > 0) {
        const elk_status status = bus->ops->load(bus, program->model, source);
        if (status != ELK_OK) {
            elk_description_free(program->host.base.description);
            elk_tpu_program_destroy(program);
            return status;
        }
    }
    join_cache_groups(tpu, program);
    if (program->unhinted) tpu->hardware.unhinted_programs++;
    *out_program = &program->host.base;
    return ELK_OK;
}

static void tpu_unload(elk_backend *backend, elk_program *loaded)
{
    tpu_backend *tpu = tpu_of(backend);
    elk_tpu_bus *bus = tpu->hardware.bus;
    elk_tpu_program *program = ELK_CONTAINER(loaded, elk_tpu_program, host.base);
    if (bus->ops->forget && program->model->step_count > 0) {
        elk_tpu_executor_acquire(tpu->executor);
        elk_tpu_program_visit_runs(program, bus, bus->ops->forget);
        elk_tpu_executor_release(tpu->executor);
    }
    if (bus->ops->unload && program->model->step_count > 0) bus->ops->unload(bus, program->model);
    for (size_t i = 0; i < program->model->step_count; i++)
        elk_cache_groups_leave(&tpu->cache_groups, &program->residencies[i].member);
    if (program->unhinted) tpu->hardware.unhinted_programs--;
    elk_tpu_program_destroy(program);
}

static elk_status check_running(const tpu_backend *tpu)
{
    if (!tpu->halted) return ELK_OK;
    return elk_fail(ELK_UNSUPPORTED,
                    "%s was opened for debugging, with its cores halted. Open it without `debug` "
                    "to run models",
                    tpu->hardware.uri);
}

static elk_status tpu_start(elk_backend *backend, elk_job *job)
{
    ELK_TRY(check_running(tpu_of(backend)));
    return elk_tpu_executor_start(tpu_of(backend)->executor, job);
}

static elk_status tpu_run_inline(elk_backend *backend, elk_job *job)
{
    ELK_TRY(check_running(tpu_of(backend)));
    return elk_tpu_executor_run_inline(tpu_of(backend)->executor, job);
}

static elk_status tpu_describe(elk_backend *backend, elk_program *loaded,
                               const elk_description *entry, const elk_shape *input_shapes,
                               elk_description **out_description)
{
    elk_description *description;
    ELK_TRY(elk_host_describe(backend, loaded, entry, input_shapes, &description));
    const elk_status status = elk_tpu_model_describe(
        ELK_CONTAINER(loaded, elk_tpu_program, host.base)->model, description);
    if (status == ELK_OK)
        *out_description = description;
    else
        elk_description_free(description);
    return status;
}

static elk_status with_hardware(tpu_backend *tpu, elk_status (*action)(elk_tpu_hardware *))
{
    ELK_TRY(elk_tpu_executor_acquire_interruptibly(tpu->executor));
    const elk_status status = action(&tpu->hardware);
    elk_tpu_executor_release(tpu->executor);
    return status;
}

static elk_status tpu_reset(elk_backend *backend)
{
    return with_hardware(tpu_of(backend), elk_tpu_hardware_reset);
}

static elk_status tpu_selftest(elk_backend *backend)
{
    return with_hardware(tpu_of(backend), elk_tpu_hardware_selftest);
}

static void tpu_prefer(elk_backend *backend, elk_preference preference)
{
    tpu_backend *tpu = tpu_of(backend);
    const elk_performance wanted = preference == ELK_PREFER_LOW_POWER   ? ELK_PERFORMANCE_LOW
                                   : preference == ELK_PREFER_SUSTAINED ? ELK_PERFORMANCE_HIGH
                                                                        : ELK_PERFORMANCE_MAX;
    tpu->hardware.wanted_clock = wanted < backend->performance ? wanted : backend->performance;
}

static void tpu_read_stats(elk_backend *backend, elk_device_stats *stats)
{
    tpu_backend *tpu = tpu_of(backend);
    elk_tpu_hardware *hardware = &tpu->hardware;
    /* Busy hardware gives its last reading, and takes a new one after the current request. */
    hardware->wants_temperature = true;
    if (elk_tpu_executor_acquire_briefly(tpu->executor)) {
        elk_tpu_hardware_read_temperature(hardware);
        elk_tpu_executor_release(tpu->executor);
    }
    stats->resets = hardware->resets;
    stats->link_bits_per_second = hardware->link_bits_per_second;
    stats->celsius = hardware->celsius;
    stats->clock_level = hardware->clock;
    stats->throttled = hardware->throttled;
    stats->threads = tpu->threads;
}

static const elk_backend_ops tpu_ops = {
    .close = tpu_close,
    .load = tpu_load,
    .describe = tpu_describe,
    .unload = tpu_unload,
    .start = tpu_start,
    .run_inline = tpu_run_inline,
    .reset_state = elk_host_reset_state,
    .save_state = elk_host_save_state,
    .restore_state = elk_host_restore_state,
    .free_snapshot = elk_host_free_snapshot,
    .reset = tpu_reset,
    .selftest = tpu_selftest,
    .prefer = tpu_prefer,
    .read_stats = tpu_read_stats,
};

elk_status elk_tpu_backend_create(elk_tpu_bus *bus, const elk_device_info *info,
                                  const elk_open_options *options, elk_engine *engine,
                                  elk_backend **out_backend)
{
    tpu_backend *tpu = calloc(1, sizeof *tpu);
    if (!tpu) {
        bus->ops->destroy(bus);
        return elk_out_of_memory();
    }
    const elk_performance clock = options->performance ? options->performance : bus->default_clock;
    tpu->halted = options->debug;
    const int threads = options->threads > 0 ? options->threads : elk_available_cores();
    tpu->threads = threads < ELK_MAX_THREADS ? threads : ELK_MAX_THREADS;
    tpu->base =
        (elk_backend){.ops = &tpu_ops,
                      .capabilities = ELK_CAN_RUN_COMPILED | ELK_CAN_RESET | ELK_CAN_SELFTEST |
                                      ELK_CAN_PREFER | ELK_CAN_WATCHDOG | ELK_CAN_REALTIME |
                                      ELK_CAN_RAW_LAYOUT | ELK_CAN_GUARD | ELK_CAN_READ_TEMPERATURE,
                      .capacity = ELK_TPU_CAPACITY,
                      .interleaves = true,
                      .clock_hz = elk_chip_clock_hz(clock),
                      .performance = clock};

    const elk_tpu_mode mode = {.clock = clock, .halted = tpu->halted};
    elk_status status = elk_tpu_hardware_open(&tpu->hardware, bus, info->uri, engine, mode);
    if (status != ELK_OK) {
        free(tpu);
        return status;
    }
    tpu->base.bandwidth = bus->bandwidth;
    elk_cache_groups_init(&tpu->cache_groups);
    status = elk_thread_pool_create(tpu->threads, &tpu->pool);
    if (status == ELK_OK)
        status = elk_tpu_executor_create(&tpu->hardware, tpu->pool, &tpu->executor);
    if (status == ELK_OK)
        *out_backend = &tpu->base;
    else
        tpu_close(&tpu->base);
    return status;
}
