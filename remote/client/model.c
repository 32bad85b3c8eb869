/* Models go by the hash of their file, so one that the server has is never sent. */
#include "client/model.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client/description.h"
#include "client/host.h"
#include "client/servers.h"
#include "format/tflite/model.h"
#include "runtime/handles/signature.h"
#include "wire/names.h"

/* The largest upload at about 200 kB a second. A dead link is noticed much sooner. */
#define UPLOAD_TIMEOUT_NS (300 * ELK_SECOND)

enum { MAX_MISSES = 8 };

static elk_outcome ask_for_model(const elk_channel *channel, elk_question question,
                                 elk_arena *arena, Elkhorn__V1__ModelDescription **out_found)
{
    void *reply = NULL;
    question.reply_type = &elkhorn__v1__model_description__descriptor;
    const elk_outcome outcome = elk_ask(channel, &question, arena, &reply);
    *out_found = reply;
    return outcome;
}

static elk_outcome find(const elk_channel *channel, const char *name_or_id, elk_arena *arena,
                        Elkhorn__V1__ModelDescription **out_found)
{
    Elkhorn__V1__DescribeModelRequest request = ELKHORN__V1__DESCRIBE_MODEL_REQUEST__INIT;
    request.model = (char *)name_or_id;
    const elk_question question = {.method = ELK_METHOD(ELK_REMOTE_SERVICE, "DescribeModel"),
                                   .request = &request.base};
    return ask_for_model(channel, question, arena, out_found);
}

static elk_outcome upload(const elk_remote_model *model, elk_waiter waiter, elk_arena *arena,
                          Elkhorn__V1__ModelDescription **out_found)
{
    const elk_question question = {.method = ELK_METHOD(ELK_REMOTE_SERVICE, "Upload"),
                                   .request = &model->upload.base,
                                   .timeout_ns = UPLOAD_TIMEOUT_NS,
                                   .waiter = waiter};
    return ask_for_model(model->channel, question, arena, out_found);
}

static void append_name(void *names, const char *name)
{
    const size_t used = strlen(names);
    snprintf((char *)names + used, ELK_MESSAGE_BYTES - used, "%s'%s'", used ? ", " : "", name);
}

static elk_status find_by_name(const elk_channel *channel, const char *name, elk_arena *arena,
                               Elkhorn__V1__ModelDescription **out_found)
{
    const elk_outcome outcome = find(channel, name, arena, out_found);
    if (outcome.remedy != ELK_REMEDY_UPLOAD) return outcome.status;
    char names[ELK_MESSAGE_BYTES] = "";
    ELK_TRY(elk_servers_list_names(channel, append_name, names));
    return elk_fail(ELK_INVALID_ARGUMENT, "%s serves no model named '%.300s'; it serves %s",
                    channel->uri, name, *names ? names : "none by name");
}

static bool simulates(const Elkhorn__V1__ServerDescription *server)
{
    for (size_t i = 0; i < server->n_devices; i++)
        if (strcmp(server->devices[i]->kind, "sim") == 0) return true;
    return false;
}

static elk_status take_twin(const elk_load_options *options, Elkhorn__V1__UploadRequest *request)
{
    ProtobufCBinaryData *twin = &request->twin;
    request->pattern_outputs = options->pattern_outputs;
    if (options->twin) {
        *twin = (ProtobufCBinaryData){options->twin_size, elk_allocate_aligned(options->twin_size)};
        if (!twin->data) return elk_out_of_memory();
        memcpy(twin->data, options->twin, twin->len);
    } else if (options->twin_path) {
        return elk_host->read_file(options->twin_path, ELK_MAX_MODEL_BYTES, &twin->data,
                                   &twin->len);
    }
    return ELK_OK;
}

/* A server may want a signature even if this process checks none. */
static elk_status take_signature(const elk_model_source *source,
                                 Elkhorn__V1__UploadRequest *request)
{
    if (source->options->signature) {
        const size_t bytes = strlen(source->options->signature) + 1;
        request->signature = elk_allocate_aligned(bytes);
        if (!request->signature) return elk_out_of_memory();
        memcpy(request->signature, source->options->signature, bytes);
        return ELK_OK;
    }
    if (!source->path) return ELK_OK;
    char path[PATH_MAX + sizeof ".minisig"];
    snprintf(path, sizeof path, "%s.minisig", source->path);
    if (access(path, R_OK) != 0) return ELK_OK;
    uint8_t *text;
    size_t size;
    ELK_TRY(elk_host->read_file(path, ELK_MAX_SIGNATURE_BYTES, &text, &size));
    request->signature = (char *)text;
    return ELK_OK;
}

/* Spares the network what the server would refuse. A bad file is the first thing to hear of. */
static elk_status check_upload(const elk_remote_model *model,
                               const Elkhorn__V1__ServerDescription *server)
{
    const ProtobufCBinaryData file = model->upload.model;
    const size_t size = file.len + model->upload.twin.len;
    if (server->accepts_uploads && size && size <= server->max_upload_bytes) return ELK_OK;
    elk_description *description;
    ELK_TRY(elk_inspect(file.data, file.len, &description));
    elk_description_free(description);
    if (!server->accepts_uploads)
        return elk_fail(ELK_DEVICE_PERMISSION,
                        "%s lacks this model and takes no uploads: load one that it serves by "
                        "name, or start it with --model NAME=PATH or --allow-upload",
                        model->channel->uri);
    return elk_fail(ELK_INVALID_ARGUMENT,
                    "the upload has %zu bytes, and %s takes %llu (--max-upload-mib)", size,
                    model->channel->uri, (unsigned long long)server->max_upload_bytes);
}

static elk_status find_or_upload(elk_remote_model *model, const elk_model_source *source,
                                 elk_arena *arena, Elkhorn__V1__ModelDescription **out_found)
{
    Elkhorn__V1__ServerDescription *server;
    Elkhorn__V1__UploadRequest *request = &model->upload;
    request->model = (ProtobufCBinaryData){source->size, (uint8_t *)source->data};
    ELK_TRY(elk_servers_describe(model->channel, arena, &server));
    if (server->accepts_uploads && simulates(server)) ELK_TRY(take_twin(source->options, request));
    ELK_TRY(take_signature(source, request));

    elk_wire_upload_id(request->model, request->twin, request->pattern_outputs, model->id);
    const elk_outcome outcome = find(model->channel, model->id, arena, out_found);
    if (outcome.remedy != ELK_REMEDY_UPLOAD) return outcome.status;
    ELK_TRY(check_upload(model, server));
    return upload(model, (elk_waiter){0}, arena, out_found).status;
}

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

static elk_status adopt(elk_remote_model *model, const Elkhorn__V1__ModelDescription *found)
{
    if (strlen(found->id) != sizeof model->id - 1 || found->max_batch == 0)
        return elk_rpc_bad_reply(model->channel, "does not say how to run the model");
    if (*model->id && strcmp(model->id, found->id) != 0)
        return elk_rpc_bad_reply(model->channel, "describes another model");
    memcpy(model->id, found->id, sizeof model->id);
    model->base.file_id = model->id;
    model->max_batch = found->max_batch;
    ELK_TRY(elk_remote_describe(model->channel, found, &model->base.description));
    model->base.cost = cost_of(model->base.description);
    return ELK_OK;
}

elk_status elk_remote_model_load(const elk_channel *channel, const elk_model_source *source,
                                 elk_remote_model **out_model)
{
    elk_remote_model *model = malloc(sizeof *model);
    if (!model) return elk_out_of_memory();
    *model = (elk_remote_model){.channel = channel, .upload = ELKHORN__V1__UPLOAD_REQUEST__INIT};
    model->upload.signature = NULL;

    elk_arena arena = {0};
    Elkhorn__V1__ModelDescription *found = NULL;
    const char *name = source->options->name;
    elk_status status = name ? find_by_name(channel, name, &arena, &found)
                             : find_or_upload(model, source, &arena, &found);
    if (status == ELK_OK) status = adopt(model, found);
    elk_arena_free(&arena);
    if (status == ELK_OK)
        *out_model = model;
    else
        elk_remote_model_destroy(model);
    return status;
}

void elk_remote_model_destroy(elk_remote_model *model)
{
    elk_rpc_destroy(model->stream);
    elk_free_aligned(model->upload.twin.data);
    elk_free_aligned(model->upload.signature);
    free(model);
}

/* An upload goes to the server whose turn it is, so it takes a whole round to reach them all. A
 * proxy hides how long a round is, so each further miss sends one more. */
static elk_outcome upload_round(const elk_remote_model *model, int misses, elk_waiter waiter)
{
    elk_outcome outcome = elk_final(ELK_OK);
    for (int i = 1; outcome.status == ELK_OK && i < model->channel->servers + misses; i++) {
        elk_arena arena = {0};
        Elkhorn__V1__ModelDescription *found;
        outcome = upload(model, waiter, &arena, &found);
        elk_arena_free(&arena);
    }
    return outcome;
}

elk_outcome elk_remote_model_restore(elk_remote_model *model, elk_misses *misses, elk_waiter waiter)
{
    if (model->uploads != misses->uploads) return elk_final(ELK_OK);
    if (misses->count == MAX_MISSES)
        return elk_final(elk_fail(ELK_DEVICE_LOST,
                                  "%s no longer has the model %s: serve that file again, or load "
                                  "what it has now",
                                  model->channel->uri, model->id));
    if (atomic_exchange(&model->uploading, true)) {
        elk_status status = ELK_OK;
        while (status == ELK_OK && model->uploading && model->uploads == misses->uploads)
            status = elk_pause(waiter, ELK_POLL_INTERVAL_NS);
        return elk_final(status);
    }
    misses->count++;
    /* With nothing to upload, the hope is that the next server has it. */
    elk_outcome outcome = elk_final(ELK_OK);
    if (model->upload.model.len) {
        outcome = upload_round(model, misses->count, waiter);
        if (outcome.status == ELK_OK) model->uploads++;
    }
    model->uploading = false;
    return outcome;
}
