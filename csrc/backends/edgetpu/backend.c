/* Implements backend.h for an Edge TPU on any bus. */
#include "backends/edgetpu/chip.h"
#include "backends/edgetpu/executor.h"
#include "backends/edgetpu/program.h"
#include "base/os/thread.h"
#include "format/dwn1/describe.h"

typedef struct tpu_backend {
    elk_backend base;
    elk_tpu_hardware hardware;
    elk_cache_groups cache_groups;
    elk_tpu_executor *executor;
    elk_thread_pool *thread_pool;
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
    if (tpu->thread_pool) elk_thread_pool_destroy(tpu->thread_pool);
    elk_cache_groups_destroy(&tpu->cache_groups);
    free(tpu);
}

/* Makes a model known to the bus and to the chip's cache. */
static elk_status attach_model(tpu_backend *tpu, elk_tpu_loaded_model *loaded,
                               const elk_model_source *source)
{
    elk_tpu_bus *bus = tpu->hardware.bus;
    const elk_tpu_model *model = loaded->model;
    if (bus->ops->load && model->step_count > 0) ELK_TRY(bus->ops->load(bus, model, source));
    for (size_t i = 0; i < model->step_count; i++) {
        const elk_dwn1 *package = &model->steps[i].package;
        elk_cache_member *member = &loaded->residencies[i].member;
        elk_cache_groups_join(&tpu->cache_groups, member, package);
        if (package->caching) loaded->cache_token = member->group;
    }
    if (loaded->unhinted) tpu->hardware.unhinted_models++;
    return ELK_OK;
}

/* Drops a reference to an attached model. The last one detaches and destroys it. */
static void release_model(tpu_backend *tpu, elk_tpu_loaded_model *loaded)
{
    if (!elk_refcount_release(&loaded->references)) return;
    elk_tpu_bus *bus = tpu->hardware.bus;
    const elk_tpu_model *model = loaded->model;
    if (bus->ops->forget && model->step_count > 0) {
        elk_tpu_executor_acquire(tpu->executor);
        elk_tpu_loaded_model_visit_runs(loaded, bus, bus->ops->forget);
        elk_tpu_executor_release(tpu->executor);
    }
    if (bus->ops->unload && model->step_count > 0) bus->ops->unload(bus, model);
    for (size_t i = 0; i < model->step_count; i++)
        elk_cache_groups_leave(&tpu->cache_groups, &loaded->residencies[i].member);
    if (loaded->unhinted) tpu->hardware.unhinted_models--;
    elk_tpu_loaded_model_destroy(loaded);
}

/* On success, the program has `description` and a new reference to `loaded`. */
static elk_status create_program(elk_tpu_loaded_model *loaded, elk_description *description,
                                 elk_program **out_program)
{
    elk_tpu_program *program = malloc(sizeof *program);
    if (!program) return elk_out_of_memory();
    *program = (elk_tpu_program){.host.module = loaded->module, .loaded = loaded};
    const elk_status status =
        elk_instance_create(elk_module_variable_count(loaded->module), &program->host.instance);
    if (status != ELK_OK) {
        free(program);
        return status;
    }
    elk_refcount_retain(&loaded->references);
    program->host.base = (elk_program){.description = description,
                                       .cost = loaded->cost,
                                       .cache_token = loaded->cache_token,
                                       .has_raw_layout = loaded->model->step_count > 0};
    *out_program = &program->host.base;
    return ELK_OK;
}

static elk_status tpu_load(elk_backend *backend, const elk_model_source *source,
                           elk_program **out_program)
{
    tpu_backend *tpu = tpu_of(backend);
    elk_tpu_loaded_model *loaded;
    elk_description *description;
    ELK_TRY(elk_tpu_loaded_model_create(source, tpu->threads, &loaded, &description));
    elk_status status = attach_model(tpu, loaded, source);
    if (status == ELK_OK) {
        status = create_program(loaded, description, out_program);
        release_model(tpu, loaded);
    } else {
        elk_tpu_loaded_model_destroy(loaded);
    }
    if (status != ELK_OK) elk_description_free(description);
    return status;
}

static elk_status tpu_instantiate(elk_backend *backend, elk_program *origin,
                                  elk_program **out_program)
{
    (void)backend;
    elk_tpu_loaded_model *loaded = elk_tpu_program_of(origin)->loaded;
    elk_description *description = elk_description_share(origin->description);
    const elk_status status = create_program(loaded, description, out_program);
    if (status != ELK_OK) elk_description_free(description);
    return status;
}

static void tpu_unload(elk_backend *backend, elk_program *base)
{
    elk_tpu_program *program = elk_tpu_program_of(base);
    release_model(tpu_of(backend), program->loaded);
    elk_instance_destroy(program->host.instance);
    free(program);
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

static elk_status tpu_describe(elk_backend *backend, elk_program *program,
                               const elk_description *entry, const elk_shape *input_shapes,
                               elk_description **out_description)
{
    elk_description *description;
    ELK_TRY(elk_host_describe(backend, program, entry, input_shapes, &description));
    const elk_status status =
        elk_tpu_model_describe(elk_tpu_program_of(program)->loaded->model, description);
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
    .instantiate = tpu_instantiate,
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
    status = elk_thread_pool_create(tpu->threads, &tpu->thread_pool);
    if (status == ELK_OK)
        status = elk_tpu_executor_create(&tpu->hardware, tpu->thread_pool, &tpu->executor);
    if (status == ELK_OK)
        *out_backend = &tpu->base;
    else
        tpu_close(&tpu->base);
    return status;
}
