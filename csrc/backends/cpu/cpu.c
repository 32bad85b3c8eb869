/* The CPU backend: one job at a time, on the caller's thread or on a worker. */
#include <stdatomic.h>
#include <stdio.h>

#include "backends/cpu/program.h"
#include "backends/cpu/selftest.h"
#include "base/os/thread.h"
#include "kernels/kernels.h"

/* What estimates assume until times have been measured. */
#define NOMINAL_CLOCK_HZ 2e9

typedef struct cpu_backend {
    elk_backend base;
    int threads;
    elk_thread_pool *pool;
    atomic_uint resets;

    elk_thread worker;
    bool has_worker; /* only `start` sets it */
    elk_mutex lock;
    elk_condition wake;
    elk_job *next_job; /* guarded by lock */
    bool closing;      /* guarded by lock */
} cpu_backend;

static cpu_backend *cpu_of(elk_backend *backend)
{
    return ELK_CONTAINER(backend, cpu_backend, base);
}

static elk_status cpu_run_inline(elk_backend *backend, elk_job *job)
{
    elk_status status = elk_job_pin(job);
    if (status == ELK_OK) status = elk_cpu_run_job(job, cpu_of(backend)->pool);
    elk_job_complete(job, status);
    return ELK_OK;
}

static void *work(void *argument)
{
    cpu_backend *cpu = argument;
    for (;;) {
        elk_mutex_lock(&cpu->lock);
        while (!cpu->next_job && !cpu->closing) elk_condition_wait(&cpu->wake, &cpu->lock);
        elk_job *job = cpu->next_job;
        cpu->next_job = NULL;
        elk_mutex_unlock(&cpu->lock);
        if (!job) return NULL;
        cpu_run_inline(&cpu->base, job);
    }
}

static elk_status cpu_start(elk_backend *backend, elk_job *job)
{
    cpu_backend *cpu = cpu_of(backend);
    if (!cpu->has_worker) ELK_TRY(elk_thread_start("elk-cpu", work, cpu, &cpu->worker));
    cpu->has_worker = true;
    elk_mutex_lock(&cpu->lock);
    cpu->next_job = job;
    elk_mutex_unlock(&cpu->lock);
    elk_condition_signal(&cpu->wake);
    return ELK_OK;
}

static void cpu_close(elk_backend *backend)
{
    cpu_backend *cpu = cpu_of(backend);
    elk_mutex_lock(&cpu->lock);
    cpu->closing = true;
    elk_mutex_unlock(&cpu->lock);
    elk_condition_signal(&cpu->wake);
    if (cpu->has_worker) elk_thread_join(cpu->worker);
    elk_thread_pool_destroy(cpu->pool);
    elk_condition_destroy(&cpu->wake);
    elk_mutex_destroy(&cpu->lock);
    free(cpu);
}

static elk_status cpu_load(elk_backend *backend, const elk_model_source *source,
                           elk_program **out_program)
{
    const elk_module_options options = {.threads = cpu_of(backend)->threads,
                                        .shapes = source->options->shapes,
                                        .shape_count = source->options->shape_count};
    elk_cpu_program *program;
    ELK_TRY(elk_cpu_program_create(source->data, source->size, &options, &program));
    *out_program = &program->host.base;
    return ELK_OK;
}

static elk_status cpu_instantiate(elk_backend *backend, elk_program *origin,
                                  elk_program **out_program)
{
    (void)backend;
    elk_cpu_program *program;
    ELK_TRY(elk_cpu_program_instantiate(elk_cpu_program_of(origin)->model, origin->description,
                                        &program));
    *out_program = &program->host.base;
    return ELK_OK;
}

static void cpu_unload(elk_backend *backend, elk_program *program)
{
    (void)backend;
    elk_cpu_program_destroy(elk_cpu_program_of(program));
}

/* Nothing is cached, so waiting for the work, which the runtime has done, is all there is to it. */
static elk_status cpu_reset(elk_backend *backend)
{
    cpu_of(backend)->resets++;
    return ELK_OK;
}

static elk_status cpu_selftest(elk_backend *backend)
{
    (void)backend;
    return elk_cpu_selftest();
}

static void cpu_prefer(elk_backend *backend, elk_preference preference)
{
    cpu_backend *cpu = cpu_of(backend);
    elk_thread_pool_limit(cpu->pool, preference == ELK_PREFER_LOW_POWER ? 1 : cpu->threads,
                          preference == ELK_PREFER_FAST);
}

static void cpu_read_stats(elk_backend *backend, elk_device_stats *stats)
{
    stats->resets = cpu_of(backend)->resets;
    stats->threads = elk_thread_pool_width(cpu_of(backend)->pool);
}

static const elk_backend_ops cpu_ops = {
    .close = cpu_close,
    .load = cpu_load,
    .instantiate = cpu_instantiate,
    .describe = elk_host_describe,
    .unload = cpu_unload,
    .start = cpu_start,
    .run_inline = cpu_run_inline,
    .reset_state = elk_host_reset_state,
    .save_state = elk_host_save_state,
    .restore_state = elk_host_restore_state,
    .free_snapshot = elk_host_free_snapshot,
    .reset = cpu_reset,
    .selftest = cpu_selftest,
    .prefer = cpu_prefer,
    .read_stats = cpu_read_stats,
};

static elk_status cpu_open(const elk_device_info *info, const elk_open_options *options,
                           elk_engine *engine, elk_backend **out_backend)
{
    (void)info, (void)engine;
    const int cores = (int)elk_min_size((size_t)elk_available_cores(), ELK_MAX_THREADS);
    cpu_backend *cpu = malloc(sizeof *cpu);
    if (!cpu) return elk_out_of_memory();
    *cpu = (cpu_backend){
        .base = {.ops = &cpu_ops,
                 .capabilities = ELK_CAN_RESET | ELK_CAN_SELFTEST | ELK_CAN_PREFER |
                                 ELK_CAN_WATCHDOG | ELK_CAN_REALTIME | ELK_CAN_RAW_LAYOUT |
                                 ELK_CAN_GUARD,
                 .capacity = 1,
                 .clock_hz = NOMINAL_CLOCK_HZ},
        .threads = options->threads ? options->threads : cores,
    };
    const elk_status status = elk_thread_pool_create(cpu->threads, &cpu->pool);
    if (status != ELK_OK) {
        free(cpu);
        return status;
    }
    elk_mutex_init(&cpu->lock);
    elk_condition_init(&cpu->wake);
    *out_backend = &cpu->base;
    return ELK_OK;
}

static elk_status cpu_find(const char *address, elk_device_visitor visit, void *user_data)
{
    if (address[0])
        return elk_fail(ELK_INVALID_ARGUMENT, "'cpu:%s' is not a device URI: write 'cpu'", address);
    elk_kernels kernels;
    ELK_TRY(elk_kernels_init(&kernels));
    elk_device_info info = {.uri = "cpu", .kind = "cpu"};
    snprintf(info.name, sizeof info.name, "CPU (%s kernels)",
             elk_kernels_level_name(kernels.level));
    visit(user_data, &info);
    return ELK_OK;
}

const elk_driver elk_cpu_driver = {
    .scheme = "cpu",
    .private_backends = true,
    .attached = true,
    .find = cpu_find,
    .open = cpu_open,
};
