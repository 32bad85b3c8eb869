/* Loads one model, and works out what clients are told of it. */
#include "server/models/model.h"

#include <stdlib.h>
#include <string.h>

#include "wire/descriptions.h"
#include "wire/names.h"
#include "wire/transport.h"

void unload_package(elk_package *package)
{
    if (package) (void)elk_package_close(package, false);
    elk_package_release(package);
}

static void destroy(void *owner)
{
    struct model *model = owner;
    unload_package(model->package);
    grpc_byte_buffer_destroy(model->described);
    free(model->entry_points);
    free(model);
}

void model_discard(struct server *server, struct model *model)
{
    worker_add(&server->worker, &model->task, destroy, model);
}

static bool load(const struct server *server, const struct model_source *source,
                 elk_package **out_package, struct problem *problem)
{
    const elk_load_options options = {
        .size = sizeof options,
        .twin = source->twin.len ? source->twin.data : NULL,
        .twin_size = source->twin.len,
        .pattern_outputs = source->pattern_outputs,
        .public_key = source->public_key,
        .signature = source->signature,
        .shapes = source->shapes,
        .shape_count = source->shape_count,
    };
    return succeeded(elk_package_load(server->device, source->file.data, source->file.len, &options,
                                      out_package),
                     problem);
}

/* The bytes of one item of these tensors. */
static uint64_t measure(const elk_description *description,
                        const elk_tensor_info *(*get)(const elk_description *, size_t))
{
    uint64_t bytes = 0;
    const elk_tensor_info *tensor;
    for (size_t i = 0; (tensor = get(description, i)); i++) bytes += tensor->bytes;
    return bytes;
}

static bool gives_strings(const elk_description *description)
{
    for (size_t i = 0; elk_description_output(description, i); i++)
        if (elk_description_output(description, i)->dtype == ELK_STRING) return true;
    return false;
}

/* A full batch fits in a message each way, unless it has long strings. */
static struct entry make_entry(const elk_description *description, const struct options *options)
{
    const elk_summary *summary = elk_description_summary(description);
    const bool batchable =
        !summary->stateful && summary->input_count > 0 && elk_description_is_batchable(description);
    const uint64_t in = measure(description, elk_description_input);
    const uint64_t out = measure(description, elk_description_output);
    const uint64_t fitting = max_tensor_bytes(options) / ((in > out ? in : out) + 1);
    uint32_t max_batch = (uint32_t)options->max_batch;
    if (fitting < max_batch) max_batch = (uint32_t)fitting;
    if (!batchable || max_batch == 0) max_batch = 1;
    return (struct entry){description, summary, batchable,
                          max_batch,   out,     gives_strings(description)};
}

const struct entry *model_find_entry(const struct model *model, const char *name,
                                     struct problem *problem)
{
    if (!*name) return &model->main;
    const size_t count = model->main.summary->entry_point_count;
    for (size_t i = 0; i < count; i++)
        if (!strcmp(model->entry_points[i].summary->entry_point, name))
            return &model->entry_points[i];

    struct name_list names = {""};
    for (size_t i = 0; i < count; i++)
        name_list_add(&names, model->entry_points[i].summary->entry_point);
    (void)fail_invalid(problem, "the model has no entry point '%.200s'; it has %s", name,
                       count ? names.text : "none");
    return NULL;
}

/* What the remote device may put in one request. It must send a batch item by item if the runtime
 * would take several items for one input of another shape. */
static uint32_t items_per_request(const elk_description *description, const struct options *options)
{
    if (elk_description_prefers_open_shapes(description)) return 1;
    return make_entry(description, options).max_batch;
}

grpc_byte_buffer *model_describe(const struct server *server, const struct model *model,
                                 const elk_description *description)
{
    elk_arena arena = {0};
    Elkhorn__V1__ModelDescription message = ELKHORN__V1__MODEL_DESCRIPTION__INIT;
    message.id = (char *)model->id;
    message.accepts_calls = true;
    message.max_batch = items_per_request(description, server->options);
    elk_wire_write_model(description, &arena, &message);
    for (size_t i = 0; !arena.exceeded && i < message.n_entry_points; i++)
        message.entry_points[i]->max_batch =
            items_per_request(elk_description_entry_point(description, i), server->options);
    grpc_byte_buffer *described =
        arena.exceeded ? NULL : elk_wire_write(&(elk_outgoing){.message = &message.base});
    elk_arena_free(&arena);
    return described;
}

/* With fixed shapes a file is another model, which clients must not find by the file's hash. */
static void mix_in_shapes(const struct model_source *source, char id[ELK_MODEL_ID_BYTES])
{
    for (size_t i = 0; i < source->shape_count; i++) {
        const elk_input_shape *input = &source->shapes[i];
        char parts[3][ELK_MODEL_ID_BYTES];
        memcpy(parts[0], id, sizeof parts[0]);
        elk_wire_model_id(input->name, strlen(input->name), parts[1]);
        elk_wire_model_id(input->shape, (size_t)input->rank * sizeof *input->shape, parts[2]);
        elk_wire_model_id(parts, sizeof parts, id);
    }
}

/* An uploader's twin is part of the id, so that it cannot change what other clients get. The
 * operator's twin is trusted, and is not. */
static void identify(const struct model_source *source, struct model *model)
{
    elk_wire_upload_id(source->file, source->twin, source->pattern_outputs, model->id_with_twin);
    if (source->uploaded || !source->twin.len)
        memcpy(model->id, model->id_with_twin, sizeof model->id);
    else
        elk_wire_model_id(source->file.data, source->file.len, model->id);
    mix_in_shapes(source, model->id);
}

static bool prepare(const struct server *server, const struct model_source *source,
                    struct model *model, struct problem *problem)
{
    if (!load(server, source, &model->package, problem)) return false;
    identify(source, model);
    model->uploaded = source->uploaded;
    const elk_description *description = elk_package_description(model->package);
    model->main = make_entry(description, server->options);

    const size_t count = model->main.summary->entry_point_count;
    model->entry_points = calloc(count + 1, sizeof *model->entry_points);
    model->described = model_describe(server, model, description);
    if (!model->entry_points || !model->described) return fail_out_of_memory(problem);
    for (size_t i = 0; i < count; i++)
        model->entry_points[i] =
            make_entry(elk_description_entry_point(description, i), server->options);
    return true;
}

struct model *model_create(const struct server *server, const struct model_source *source,
                           struct problem *problem)
{
    struct model *model = calloc(1, sizeof *model);
    if (!model) return (void)fail_out_of_memory(problem), NULL;
    if (prepare(server, source, model, problem)) return model;
    destroy(model);
    return NULL;
}
