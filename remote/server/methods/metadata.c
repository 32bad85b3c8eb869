/* The methods that describe the served models. */
#include <inttypes.h>

#include "server/methods/methods.h"
#include "server/models/catalog.h"
#include "wire/tensors.h"

#define PLATFORM "tflite"

/* The entry point that the request names, or else the main graph. `out_model` may be NULL. */
static const struct entry *find_requested(const struct call *call, const struct request *request,
                                          struct model **out_model, struct problem *problem)
{
    const Inference__ModelReference *message = request->decoded.message;
    struct reference found;
    if (!catalog_resolve(call->server, message->name, message->version, &found, problem))
        return NULL;
    const struct entry *entry = model_find_entry(found.model, found.entry_point, problem);
    if (!entry) problem->code = GRPC_STATUS_NOT_FOUND;
    if (out_model) *out_model = found.model;
    return entry;
}

static char *requested_name(const struct request *request)
{
    return ((const Inference__ModelReference *)request->decoded.message)->name;
}

bool model_ready(struct call *call, struct request *request, struct problem *problem)
{
    Inference__ModelReadyResponse reply = INFERENCE__MODEL_READY_RESPONSE__INIT;
    reply.ready = find_requested(call, request, NULL, problem) && server_is_ready(call->server);
    return call_reply_message(call, &reply.base, &request->arena);
}

/* What the protocol has no field for, as text. */
struct properties {
    struct property {
        char *key, *value;
    } *items;
    size_t count;
};

static void add_tensor_properties(struct properties *properties, const char *kind, size_t index,
                                  const elk_tensor_info *tensor, elk_arena *arena)
{
    if (tensor->scale != 0) {
        properties->items[properties->count++] =
            (struct property){elk_arena_format(arena, "%s.%zu.scale", kind, index),
                              elk_arena_format(arena, "%.17g", tensor->scale)};
        properties->items[properties->count++] =
            (struct property){elk_arena_format(arena, "%s.%zu.zero_point", kind, index),
                              elk_arena_format(arena, "%" PRId32, tensor->zero_point)};
    }
    if (*tensor->role)
        properties->items[properties->count++] = (struct property){
            elk_arena_format(arena, "%s.%zu.role", kind, index), (char *)tensor->role};
}

static struct properties properties_of(struct model *model, const struct entry *entry,
                                       elk_arena *arena)
{
    const elk_summary *summary = entry->summary;
    const size_t most =
        2 + 3 * (summary->input_count + summary->output_count) + summary->entry_point_count;
    struct properties made = {.items = elk_arena_allocate(arena, most, sizeof *made.items)};
    if (!made.items) return made;
    made.items[made.count++] = (struct property){"id", model->id};
    made.items[made.count++] =
        (struct property){"stateful", model->main.summary->stateful ? "true" : "false"};
    for (size_t i = 0; i < summary->input_count; i++)
        add_tensor_properties(&made, "input", i, elk_description_input(entry->description, i),
                              arena);
    for (size_t i = 0; i < summary->output_count; i++)
        add_tensor_properties(&made, "output", i, elk_description_output(entry->description, i),
                              arena);
    for (size_t i = 0; i < summary->entry_point_count; i++)
        made.items[made.count++] =
            (struct property){elk_arena_format(arena, "entry_point.%zu", i),
                              (char *)model->entry_points[i].summary->entry_point};
    return made;
}

/* The tensor's shape, with -1 for each open dimension and for the batch. NULL without memory. */
static int64_t *open_shape(const struct entry *entry, const elk_tensor_info *tensor,
                           elk_arena *arena)
{
    int64_t *shape = elk_arena_allocate(arena, (size_t)tensor->rank, sizeof *shape);
    for (int32_t axis = 0; shape && axis < tensor->rank; axis++)
        shape[axis] = axis == 0 && entry->batchable ? -1 : tensor->shape_signature[axis];
    return shape;
}

static Inference__TensorMetadata **
tensor_metadata(const struct entry *entry,
                const elk_tensor_info *(*get)(const elk_description *, size_t), size_t count,
                elk_arena *arena)
{
    Inference__TensorMetadata **messages =
        elk_arena_messages(arena, &inference__tensor_metadata__descriptor, count);
    for (size_t i = 0; messages && i < count; i++) {
        const elk_tensor_info *tensor = get(entry->description, i);
        messages[i]->name = (char *)tensor->name;
        messages[i]->datatype = elk_wire_datatype(tensor->dtype);
        messages[i]->n_shape = (size_t)tensor->rank;
        messages[i]->shape = open_shape(entry, tensor, arena);
    }
    return messages;
}

bool model_metadata(struct call *call, struct request *request, struct problem *problem)
{
    struct model *model;
    const struct entry *entry = find_requested(call, request, &model, problem);
    if (!entry) return false;
    elk_arena *arena = &request->arena;
    Inference__ModelMetadataResponse reply = INFERENCE__MODEL_METADATA_RESPONSE__INIT;
    reply.name = requested_name(request);
    reply.n_versions = 1;
    reply.versions = (char *[]){MODEL_VERSION};
    reply.platform = PLATFORM;
    reply.n_inputs = entry->summary->input_count;
    reply.inputs = tensor_metadata(entry, elk_description_input, reply.n_inputs, arena);
    reply.n_outputs = entry->summary->output_count;
    reply.outputs = tensor_metadata(entry, elk_description_output, reply.n_outputs, arena);

    const struct properties properties = properties_of(model, entry, arena);
    reply.n_properties = properties.count;
    reply.properties = elk_arena_messages(
        arena, &inference__model_metadata_response__properties_entry__descriptor, properties.count);
    for (size_t i = 0; reply.properties && i < properties.count; i++) {
        reply.properties[i]->key = properties.items[i].key;
        reply.properties[i]->value = properties.items[i].value;
    }
    return call_reply_message(call, &reply.base, arena);
}

/* A configuration's dimensions leave out the batch axis. */
static int64_t *configured_dims(const struct entry *entry, const elk_tensor_info *tensor,
                                size_t *out_count, elk_arena *arena)
{
    int64_t *shape = open_shape(entry, tensor, arena);
    *out_count = (size_t)tensor->rank - entry->batchable;
    return shape ? shape + entry->batchable : NULL;
}

static void configure_tensors(const struct entry *entry, Inference__ModelConfiguration *config,
                              elk_arena *arena)
{
    config->n_input = entry->summary->input_count;
    config->input = elk_arena_messages(arena, &inference__model_input__descriptor, config->n_input);
    for (size_t i = 0; config->input && i < config->n_input; i++) {
        const elk_tensor_info *tensor = elk_description_input(entry->description, i);
        Inference__ModelInput *input = config->input[i];
        input->name = (char *)tensor->name;
        input->data_type = elk_wire_data_type(tensor->dtype);
        input->dims = configured_dims(entry, tensor, &input->n_dims, arena);
    }
    config->n_output = entry->summary->output_count;
    config->output =
        elk_arena_messages(arena, &inference__model_output__descriptor, config->n_output);
    for (size_t i = 0; config->output && i < config->n_output; i++) {
        const elk_tensor_info *tensor = elk_description_output(entry->description, i);
        Inference__ModelOutput *output = config->output[i];
        output->name = (char *)tensor->name;
        output->data_type = elk_wire_data_type(tensor->dtype);
        output->dims = configured_dims(entry, tensor, &output->n_dims, arena);
    }
}

static void configure_parameters(struct properties properties,
                                 Inference__ModelConfiguration *config, elk_arena *arena)
{
    Inference__ModelParameter **values =
        elk_arena_messages(arena, &inference__model_parameter__descriptor, properties.count);
    config->n_parameters = properties.count;
    config->parameters = elk_arena_messages(
        arena, &inference__model_configuration__parameters_entry__descriptor, properties.count);
    for (size_t i = 0; values && config->parameters && i < properties.count; i++) {
        values[i]->string_value = properties.items[i].value;
        config->parameters[i]->key = properties.items[i].key;
        config->parameters[i]->value = values[i];
    }
}

bool model_config(struct call *call, struct request *request, struct problem *problem)
{
    struct model *model;
    const struct entry *entry = find_requested(call, request, &model, problem);
    if (!entry) return false;
    Inference__ModelSequenceBatching sequences = INFERENCE__MODEL_SEQUENCE_BATCHING__INIT;
    sequences.max_sequence_idle_microseconds =
        (uint64_t)(call->server->options->idle_seconds * ELK_SECOND / ELK_MICROSECOND);

    Inference__ModelConfiguration config = INFERENCE__MODEL_CONFIGURATION__INIT;
    config.name = requested_name(request);
    config.platform = PLATFORM;
    config.backend = "elkhorn";
    config.max_batch_size = entry->batchable ? (int32_t)entry->max_batch : 0;
    if (model->main.summary->stateful) config.sequence_batching = &sequences;
    configure_tensors(entry, &config, &request->arena);
    configure_parameters(properties_of(model, entry, &request->arena), &config, &request->arena);

    Inference__ModelConfigResponse reply = INFERENCE__MODEL_CONFIG_RESPONSE__INIT;
    reply.config = &config;
    return call_reply_message(call, &reply.base, &request->arena);
}

static Inference__StatisticDuration *duration(struct duration_total total, elk_arena *arena)
{
    Inference__StatisticDuration *message =
        elk_arena_message(arena, &inference__statistic_duration__descriptor);
    if (message) {
        message->count = total.count;
        message->ns = total.ns;
    }
    return message;
}

static uint64_t epoch_milliseconds(int64_t time_ns)
{
    return (uint64_t)((elk_wall_clock_ns() - (elk_now_ns() - time_ns)) / ELK_MILLISECOND);
}

static void write_statistic(char *name, const struct model *model,
                            Inference__ModelStatistic *message, elk_arena *arena)
{
    const struct model_statistics *statistics = &model->statistics;
    message->name = name;
    message->version = MODEL_VERSION;
    if (statistics->last_request_ns)
        message->last_inference = epoch_milliseconds(statistics->last_request_ns);
    message->inference_count = statistics->items;
    message->execution_count = statistics->success.count;

    Inference__InferStatistics *times =
        elk_arena_message(arena, &inference__infer_statistics__descriptor);
    message->inference_stats = times;
    if (!times) return;
    times->success = duration(statistics->success, arena);
    times->fail = duration(statistics->failure, arena);
    times->queue = duration(statistics->queue, arena);
    times->compute_input = duration(statistics->input, arena);
    times->compute_infer = duration(statistics->compute, arena);
    /* The device writes outputs straight into the reply. */
    times->compute_output = duration((struct duration_total){statistics->success.count, 0}, arena);
}

static size_t count_names(const struct server *server)
{
    size_t count = 0;
    const struct served_name *name;
    FOR_EACH_ITEM (name, &server->names, link) count++;
    return count;
}

bool model_statistics(struct call *call, struct request *request, struct problem *problem)
{
    const bool wants_all = !*requested_name(request);
    struct model *model = NULL;
    if (!wants_all && !find_requested(call, request, &model, problem)) return false;

    elk_arena *arena = &request->arena;
    Inference__ModelStatisticsResponse reply = INFERENCE__MODEL_STATISTICS_RESPONSE__INIT;
    reply.n_model_stats = wants_all ? count_names(call->server) : 1;
    reply.model_stats =
        elk_arena_messages(arena, &inference__model_statistic__descriptor, reply.n_model_stats);
    if (!reply.model_stats) return fail_out_of_memory(problem);
    Inference__ModelStatistic **next = reply.model_stats;
    struct served_name *name;
    if (model)
        write_statistic(requested_name(request), model, *next, arena);
    else
        FOR_EACH_ITEM (name, &call->server->names, link)
            write_statistic(name->text, name->model, *next++, arena);
    return call_reply_message(call, &reply.base, arena);
}

bool repository_index(struct call *call, struct request *request, struct problem *problem)
{
    const Inference__RepositoryIndexRequest *message = request->decoded.message;
    const bool ready = server_is_ready(call->server);
    Inference__RepositoryIndexResponse reply = INFERENCE__REPOSITORY_INDEX_RESPONSE__INIT;
    reply.n_models = ready || !message->ready ? count_names(call->server) : 0;
    reply.models =
        elk_arena_messages(&request->arena, &inference__model_index__descriptor, reply.n_models);
    if (!reply.models) return fail_out_of_memory(problem);

    struct served_name *name = FIRST_ITEM(&call->server->names, struct served_name, link);
    for (size_t i = 0; name && i < reply.n_models;
         i++, name = NEXT_ITEM(&call->server->names, name, link)) {
        reply.models[i]->name = name->text;
        reply.models[i]->version = MODEL_VERSION;
        reply.models[i]->state = ready ? "READY" : "UNAVAILABLE";
        if (!ready) reply.models[i]->reason = "the device is unhealthy, or the server is stopping";
    }
    return call_reply_message(call, &reply.base, &request->arena);
}
