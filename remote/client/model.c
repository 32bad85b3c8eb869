/* Loads a package of the remote device, and makes its instances. */
#include "client/model.h"

#include <string.h>

#include "client/description.h"
#include "client/host.h"
#include "client/resizing.h"

static elk_cost cost_of(const elk_description *description)
{
    const elk_summary *summary = &description->summary;
    elk_cost cost = {0};
    for (size_t i = 0; i < summary->input_count; i++) cost.bytes += description->inputs[i].bytes;
    for (size_t i = 0; i < summary->output_count; i++) cost.bytes += description->outputs[i].bytes;
    for (size_t i = 0; i < summary->plan_length; i++)
        if (description->plan[i].kind == ELK_PLAN_HOST_STEP)
            cost.multiply_adds += description->plan[i].multiply_adds;
    return cost;
}

/* With a reference of its own to `file`. NULL if there is no memory. */
static elk_remote_model *create(elk_served_file *file, size_t entry_point_count)
{
    elk_remote_model *model =
        calloc(1, sizeof *model + (1 + entry_point_count) * sizeof(elk_route));
    if (!model) return NULL;
    elk_refcount_retain(&file->references);
    model->file = file;
    model->base.file_id = file->id;
    return model;
}

static elk_status adopt(elk_remote_model *model, const Elkhorn__V1__ModelDescription *found,
                        const elk_load_options *options)
{
    const elk_channel *channel = model->file->channel;
    ELK_TRY(elk_remote_describe(channel, found, &model->base.description));
    elk_description *description = model->base.description;
    ELK_TRY(elk_check_input_names(description, options));
    for (size_t i = 0; i <= found->n_entry_points; i++) {
        elk_route *route = &model->routes[i];
        route->max_batch = i ? found->entry_points[i - 1]->max_batch : found->max_batch;
        if (route->max_batch == 0)
            return elk_rpc_bad_reply(channel, "does not say how to run the model");
        elk_description *entry = i ? &description->entry_points[i - 1] : description;
        ELK_TRY(elk_resize_entry(model->file, description, options, entry, &route->is_resized));
        /* The server would run several items of these as one input of another shape. */
        if (route->is_resized || entry->summary.has_dynamic_outputs) route->max_batch = 1;
    }
    model->base.cost = cost_of(description);
    return ELK_OK;
}

elk_status elk_remote_model_load(const elk_channel *channel, const elk_model_source *source,
                                 elk_remote_model **out_model)
{
    elk_arena arena = {0};
    elk_served_file *file;
    Elkhorn__V1__ModelDescription *found;
    elk_remote_model *model = NULL;
    elk_status status = elk_served_file_open(channel, source, &arena, &file, &found);
    if (status == ELK_OK) {
        model = create(file, found->n_entry_points);
        status = model ? adopt(model, found, source->options) : elk_out_of_memory();
        elk_served_file_release(file);
    }
    elk_arena_free(&arena);
    if (status == ELK_OK) {
        *out_model = model;
    } else if (model) {
        elk_description_free(model->base.description);
        elk_remote_model_destroy(model);
    }
    return status;
}

elk_status elk_remote_model_instantiate(const elk_remote_model *origin,
                                        elk_remote_model **out_model)
{
    const size_t entry_point_count = origin->base.description->summary.entry_point_count;
    elk_remote_model *model = create(origin->file, entry_point_count);
    if (!model) return elk_out_of_memory();
    model->base.description = elk_description_share(origin->base.description);
    model->base.cost = origin->base.cost;
    memcpy(model->routes, origin->routes, (1 + entry_point_count) * sizeof(elk_route));
    *out_model = model;
    return ELK_OK;
}

void elk_remote_model_destroy(elk_remote_model *model)
{
    elk_rpc_destroy(model->stream);
    elk_served_file_release(model->file);
    free(model);
}
