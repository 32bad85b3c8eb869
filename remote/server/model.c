/* Loads one model, and works out what clients are told of it. */
#include "server/model.h"

#include <stdlib.h>
#include <string.h>

#include "wire/descriptions.h"
#include "wire/names.h"
#include "wire/transport.h"

static void destroy(void *owner)
{
    struct model *model = owner;
    elk_package_release(model->package);
    grpc_byte_buffer_destroy(model->described);
    elk_arena_free(&model->memory);
    free(model);
}

void model_discard(struct server *server, struct model *model)
{
    worker_add(&server->worker, &model->chore, destroy, model);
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
    };
    return succeeded(elk_package_load(server->device, source->file.data, source->file.len, &options,
                                      out_package),
                     problem);
}

bool model_load_again(const struct server *server, const struct model *model,
                      elk_package **out_package, struct problem *problem)
{
    return load(server, &model->source, out_package, problem);
}

static ProtobufCBinaryData copy_bytes(ProtobufCBinaryData bytes, elk_arena *arena)
{
    uint8_t *copy = elk_arena_allocate(arena, bytes.len, 1);
    if (copy && bytes.len) memcpy(copy, bytes.data, bytes.len);
    return (ProtobufCBinaryData){.len = bytes.len, .data = copy};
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

/* A full batch fits in a message each way, with room for the fields around the tensors. */
static void size_batches(struct model *model, const struct options *options)
{
    model->batchable = !model->summary->stateful && model->summary->input_count > 0 &&
                       elk_description_is_batchable(model->description);
    const uint64_t in = measure(model->description, elk_description_input);
    const uint64_t out = measure(model->description, elk_description_output);
    const uint64_t room = MEBIBYTES(options->max_message_mib) / 16 * 15;
    const uint64_t fitting = room / ((in > out ? in : out) + 1);
    model->item_bytes = in + out;
    model->max_batch = (uint32_t)options->max_batch;
    if (fitting < model->max_batch) model->max_batch = (uint32_t)fitting;
    if (!model->batchable || model->max_batch == 0) model->max_batch = 1;
}

static grpc_byte_buffer *describe(struct model *model)
{
    elk_arena arena = {0};
    Elkhorn__V1__ModelDescription message = ELKHORN__V1__MODEL_DESCRIPTION__INIT;
    message.id = model->id;
    message.max_batch = model->max_batch;
    elk_wire_write_model(model->description, &arena, &message);
    grpc_byte_buffer *described =
        arena.exceeded ? NULL : elk_wire_write(&(elk_outgoing){.message = &message.base});
    elk_arena_free(&arena);
    return described;
}

/* The operator's twin is the truth about a file, whereas an uploader's is only its own. */
static void identify(const struct model_source *source, struct model *model)
{
    elk_wire_upload_id(source->file, source->twin, source->pattern_outputs, model->id_with_twin);
    if (source->uploaded || !source->twin.len)
        memcpy(model->id, model->id_with_twin, sizeof model->id);
    else
        elk_wire_model_id(source->file.data, source->file.len, model->id);
}

static bool prepare(const struct server *server, const struct model_source *source,
                    struct model *model, struct problem *problem)
{
    if (!load(server, source, &model->package, problem)) return false;
    identify(source, model);
    model->uploaded = source->uploaded;
    model->description = elk_package_description(model->package);
    model->summary = elk_description_summary(model->description);
    size_batches(model, server->options);
    if (model->summary->stateful)
        model->source = (struct model_source){.file = copy_bytes(source->file, &model->memory),
                                              .twin = copy_bytes(source->twin, &model->memory),
                                              .pattern_outputs = source->pattern_outputs};
    model->described = describe(model);
    return (model->described && !model->memory.exceeded) || fail_out_of_memory(problem);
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
