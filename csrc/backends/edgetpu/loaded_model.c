/* Parses a model for an Edge TPU, and computes all that can be known before the first request. */
#include "backends/edgetpu/loaded_model.h"

#include "format/dwn1/describe.h"

static elk_status index_plan(elk_tpu_loaded_model *loaded, const elk_description *description)
{
    const size_t length = description->summary.plan_length;
    loaded->plan_indices = elk_region_allocate(&loaded->memory, length, sizeof(int32_t));
    loaded->accelerator_plan_indices =
        elk_region_allocate(&loaded->memory, loaded->model->step_count, sizeof(int32_t));
    if (!loaded->plan_indices || !loaded->accelerator_plan_indices) return elk_out_of_memory();
    for (size_t i = 0, steps = 0, accelerator_steps = 0; i < length; i++) {
        const elk_plan_entry *entry = &description->plan[i];
        if (entry->kind == ELK_PLAN_HOST_STEP || entry->kind == ELK_PLAN_ACCELERATOR_STEP)
            loaded->plan_indices[steps++] = (int32_t)i;
        if (entry->kind == ELK_PLAN_ACCELERATOR_STEP)
            loaded->accelerator_plan_indices[accelerator_steps++] = (int32_t)i;
        loaded->cost.multiply_adds += entry->multiply_adds;
    }
    return ELK_OK;
}

static elk_status prepare_steps(elk_tpu_loaded_model *loaded)
{
    const elk_tpu_model *model = loaded->model;
    loaded->residencies =
        elk_region_allocate(&loaded->memory, model->step_count, sizeof *loaded->residencies);
    if (!loaded->residencies) return elk_out_of_memory();
    elk_cost *cost = &loaded->cost;
    for (size_t i = 0; i < model->step_count; i++) {
        const elk_dwn1 *package = &model->steps[i].package;
        const uint64_t runs = elk_divide_up(model->steps[i].rows, package->main->batch);
        cost->cycles += runs * package->main->cycles;
        cost->bytes += runs * elk_tpu_link_bytes(package->main);
        loaded->unhinted |= !package->main->hints_complete;
        if (!package->caching) continue;
        loaded->unhinted |= !package->caching->hints_complete;
        cost->upload_bytes += elk_tpu_link_bytes(package->caching);
        ELK_TRY(elk_tpu_run_init(&loaded->residencies[i].caching, package->caching));
    }
    return ELK_OK;
}

static elk_status create_workspace(elk_tpu_loaded_model *loaded, elk_tpu_workspace *workspace)
{
    const elk_tpu_model *model = loaded->model;
    elk_region *memory = &loaded->memory;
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

elk_status elk_tpu_workspace_prepare(elk_tpu_loaded_model *loaded, elk_tpu_workspace *workspace,
                                     size_t items, bool raw)
{
    const elk_tpu_model *model = loaded->model;
    for (size_t i = 0; i < items; i++)
        if (!workspace->frames[i]) ELK_TRY(elk_frame_create(loaded->module, &workspace->frames[i]));
    for (size_t i = 0; i < model->step_count; i++) {
        if (workspace->runs[i].inputs.data) continue;
        elk_tpu_run_release(&workspace->runs[i]);
        ELK_TRY(elk_tpu_run_init(&workspace->runs[i], model->steps[i].package.main));
    }
    if (!raw || workspace->discarded) return ELK_OK;
    workspace->discarded = elk_allocate_aligned(loaded->largest_output_bytes);
    return workspace->discarded ? ELK_OK : elk_out_of_memory();
}

static elk_status build(elk_tpu_loaded_model *loaded, const elk_model_source *source, int threads,
                        elk_description **out_description)
{
    const elk_module_options options = {.threads = threads,
                                        .external_operator = ELK_EDGETPU_OPERATOR,
                                        .shapes = source->options->shapes,
                                        .shape_count = source->options->shape_count};
    ELK_TRY(elk_tpu_model_parse(source->data, source->size, &loaded->model));
    ELK_TRY(elk_module_create(loaded->model->file, &options, &loaded->module));
    ELK_TRY(elk_module_describe(loaded->module, out_description));
    elk_description *description = *out_description;
    ELK_TRY(elk_tpu_model_describe(loaded->model, description));

    for (size_t i = 0; i < description->summary.output_count; i++)
        loaded->largest_output_bytes =
            elk_max_size(loaded->largest_output_bytes, description->outputs[i].bytes);
    ELK_TRY(index_plan(loaded, description));
    ELK_TRY(prepare_steps(loaded));
    for (size_t i = 0; i < ELK_TPU_PASSES; i++)
        ELK_TRY(create_workspace(loaded, &loaded->workspaces[i]));
    return elk_tpu_workspace_prepare(loaded, &loaded->workspaces[0], 1, false);
}

elk_status elk_tpu_loaded_model_create(const elk_model_source *source, int threads,
                                       elk_tpu_loaded_model **out_loaded,
                                       elk_description **out_description)
{
    elk_tpu_loaded_model *loaded = calloc(1, sizeof *loaded);
    if (!loaded) return elk_out_of_memory();
    loaded->references = 1;
    elk_description *description = NULL;
    const elk_status status = build(loaded, source, threads, &description);
    if (status != ELK_OK) {
        elk_description_free(description);
        elk_tpu_loaded_model_destroy(loaded);
        return status;
    }
    *out_loaded = loaded;
    *out_description = description;
    return ELK_OK;
}

void elk_tpu_loaded_model_visit_runs(elk_tpu_loaded_model *loaded, elk_tpu_bus *bus,
                                     void (*visit)(elk_tpu_bus *bus, elk_tpu_run *run))
{
    for (size_t step = 0; loaded->residencies && step < loaded->model->step_count; step++) {
        if (loaded->residencies[step].caching.executable)
            visit(bus, &loaded->residencies[step].caching);
        for (size_t i = 0; i < ELK_TPU_PASSES; i++) {
            elk_tpu_run *runs = loaded->workspaces[i].runs;
            if (runs && runs[step].executable) visit(bus, &runs[step]);
        }
    }
}

static void release_run(elk_tpu_bus *bus, elk_tpu_run *run)
{
    (void)bus;
    elk_tpu_run_release(run);
}

void elk_tpu_loaded_model_destroy(elk_tpu_loaded_model *loaded)
{
    elk_tpu_loaded_model_visit_runs(loaded, NULL, release_run);
    for (size_t i = 0; i < ELK_TPU_PASSES; i++) {
        elk_tpu_workspace *workspace = &loaded->workspaces[i];
        for (size_t item = 0; workspace->frames && item < loaded->model->native_batch; item++)
            elk_frame_destroy(workspace->frames[item]);
        elk_free_aligned(workspace->discarded);
    }
    elk_module_destroy(loaded->module);
    elk_tpu_model_destroy(loaded->model);
    elk_region_free(&loaded->memory);
    free(loaded);
}
