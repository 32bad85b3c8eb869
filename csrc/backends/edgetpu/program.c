/* Loading a model for an Edge TPU: all that can be computed before the first request. */
#include "backends/edgetpu/program.h"

static elk_status index_plan(elk_tpu_program *program, const elk_description *description)
{
    const size_t length = description->summary.plan_length;
    program->plan_indices = elk_region_allocate(&program->memory, length, sizeof(int32_t));
    program->accelerator_plan_indices =
        elk_region_allocate(&program->memory, program->model->step_count, sizeof(int32_t));
    if (!program->plan_indices || !program->accelerator_plan_indices) return elk_out_of_memory();
    for (size_t i = 0, steps = 0, accelerator_steps = 0; i < length; i++) {
        const elk_plan_entry *entry = &description->plan[i];
        if (entry->kind == ELK_PLAN_HOST_STEP || entry->kind == ELK_PLAN_ACCELERATOR_STEP)
            program->plan_indices[steps++] = (int32_t)i;
        if (entry->kind == ELK_PLAN_ACCELERATOR_STEP)
            program->accelerator_plan_indices[accelerator_steps++] = (int32_t)i;
        program->host.base.cost.multiply_adds += entry->multiply_adds;
    }
    return ELK_OK;
}

static elk_status prepare_steps(elk_tpu_program *program)
{
    const elk_tpu_model *model = program->model;
    program->residencies =
        elk_region_allocate(&program->memory, model->step_count, sizeof *program->residencies);
    if (!program->residencies) return elk_out_of_memory();
    elk_cost *cost = &program->host.base.cost;
    for (size_t i = 0; i < model->step_count; i++) {
        const elk_dwn1 *package = &model->steps[i].package;
        const uint64_t runs = elk_divide_up(model->steps[i].rows, package->main->batch);
        cost->cycles += runs * package->main->cycles;
        cost->bytes += runs * elk_tpu_link_bytes(package->main);
        program->unhinted |= !package->main->hints_complete;
        if (!package->caching) continue;
        program->unhinted |= !package->caching->hints_complete;
        cost->upload_bytes += elk_tpu_link_bytes(package->caching);
        ELK_TRY(elk_tpu_run_init(&program->residencies[i].caching, package->caching));
    }
    program->host.base.has_raw_layout = model->step_count > 0;
    return ELK_OK;
}

static elk_status create_workspace(elk_tpu_program *program, elk_tpu_workspace *workspace)
{
    const elk_tpu_model *model = program->model;
    elk_region *memory = &program->memory;
    const size_t batch = model->native_batch;
    workspace->frames = elk_region_allocate(memory, batch, sizeof(elk_frame *));
    workspace->runs = elk_region_allocate(memory, model->step_count, sizeof *workspace->runs);
    workspace->inputs =
        elk_region_allocate(memory, batch * model->file->subgraphs[0].input_count, sizeof(void *));
    workspace->outputs =
        elk_region_allocate(memory, batch * model->file->subgraphs[0].output_count, sizeof(void *));
    const bool made =
        workspace->frames && workspace->runs && workspace->inputs && workspace->outputs;
    return made ? ELK_OK : elk_out_of_memory();
}

elk_status elk_tpu_workspace_prepare(elk_tpu_program *program, elk_tpu_workspace *workspace,
                                     size_t items, bool raw)
{
    const elk_tpu_model *model = program->model;
    for (size_t i = 0; i < items; i++)
        if (!workspace->frames[i])
            ELK_TRY(elk_frame_create(program->host.module, &workspace->frames[i]));
    for (size_t i = 0; i < model->step_count; i++) {
        if (workspace->runs[i].inputs.data) continue;
        elk_tpu_run_release(&workspace->runs[i]);
        ELK_TRY(elk_tpu_run_init(&workspace->runs[i], model->steps[i].package.main));
    }
    if (!raw || workspace->discarded) return ELK_OK;
    workspace->discarded = elk_allocate_aligned(program->largest_output_bytes);
    return workspace->discarded ? ELK_OK : elk_out_of_memory();
}

static elk_status build(elk_tpu_program *program, const elk_model_source *source, int threads)
{
    elk_module_options options = elk_tpu_module_options(threads);
    options.shapes = source->options->shapes;
    options.shape_count = source->options->shape_count;
    elk_host_program *host = &program->host;
    ELK_TRY(elk_tpu_model_parse(source->data, source->size, &program->model));
    ELK_TRY(elk_module_create(program->model->file, &options, &host->module));
    ELK_TRY(elk_instance_create(elk_module_variable_count(host->module), &host->instance));
    ELK_TRY(elk_module_describe(host->module, &host->base.description));
    elk_description *description = program->host.base.description;
    ELK_TRY(elk_tpu_model_describe(program->model, description));

    for (size_t i = 0; i < description->summary.output_count; i++)
        program->largest_output_bytes =
            elk_max_size(program->largest_output_bytes, description->outputs[i].bytes);
    ELK_TRY(index_plan(program, description));
    ELK_TRY(prepare_steps(program));
    for (size_t i = 0; i < ELK_TPU_PASSES; i++)
        ELK_TRY(create_workspace(program, &program->workspaces[i]));
    return elk_tpu_workspace_prepare(program, &program->workspaces[0], 1, false);
}

elk_status elk_tpu_program_create(const elk_model_source *source, int threads,
                                  elk_tpu_program **out_program)
{
    elk_tpu_program *program = calloc(1, sizeof *program);
    if (!program) return elk_out_of_memory();
    const elk_status status = build(program, source, threads);
    if (status == ELK_OK) {
        *out_program = program;
        return ELK_OK;
    }
    elk_description_free(program->host.base.description);
    elk_tpu_program_destroy(program);
    return status;
}

void elk_tpu_program_visit_runs(elk_tpu_program *program, elk_tpu_bus *bus,
                                void (*visit)(elk_tpu_bus *bus, elk_tpu_run *run))
{
    for (size_t step = 0; program->residencies && step < program->model->step_count; step++) {
        if (program->residencies[step].caching.executable)
            visit(bus, &program->residencies[step].caching);
        for (size_t i = 0; i < ELK_TPU_PASSES; i++) {
            elk_tpu_run *runs = program->workspaces[i].runs;
            if (runs && runs[step].executable) visit(bus, &runs[step]);
        }
    }
}

static void release_run(elk_tpu_bus *bus, elk_tpu_run *run)
{
    (void)bus;
    elk_tpu_run_release(run);
}

void elk_tpu_program_destroy(elk_tpu_program *program)
{
    elk_tpu_program_visit_runs(program, NULL, release_run);
    for (size_t i = 0; i < ELK_TPU_PASSES; i++) {
        elk_tpu_workspace *workspace = &program->workspaces[i];
        for (size_t item = 0; workspace->frames && item < program->model->native_batch; item++)
            elk_frame_destroy(workspace->frames[item]);
        elk_free_aligned(workspace->discarded);
    }
    elk_instance_destroy(program->host.instance);
    elk_module_destroy(program->host.module);
    elk_tpu_model_destroy(program->model);
    elk_region_free(&program->memory);
    free(program);
}
