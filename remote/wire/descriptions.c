/* Copies descriptions field by field, and checks the ones that arrive. */
#include "wire/descriptions.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wire/tensors.h"

typedef const elk_tensor_info *tensor_getter(const elk_description *description, size_t index);

static Elkhorn__V1__Tensor **write_tensors(const elk_description *description, tensor_getter *get,
                                           size_t count, elk_arena *arena)
{
    Elkhorn__V1__Tensor **messages =
        elk_arena_messages(arena, &elkhorn__v1__tensor__descriptor, count);
    for (size_t i = 0; messages && i < count; i++) {
        const elk_tensor_info *tensor = get(description, i);
        Elkhorn__V1__Tensor *message = messages[i];
        message->name = (char *)tensor->name;
        message->tensor_index = tensor->tensor_index;
        message->dtype = tensor->dtype;
        message->n_shape = (size_t)tensor->rank;
        message->shape = (int32_t *)tensor->shape;
        message->scale = tensor->scale;
        message->zero_point = tensor->zero_point;
        message->n_device_shape = (size_t)tensor->device_rank;
        message->device_shape = (int32_t *)tensor->device_shape;
        message->padded_bytes = tensor->padded_bytes;
        message->device_layout = tensor->device_layout;
        message->role = (char *)tensor->role;
        if (tensor->last_operator) message->last_operator = (char *)tensor->last_operator;
        message->class_count = tensor->class_count;
        message->n_shape_signature = elk_wire_is_open(tensor) ? (size_t)tensor->rank : 0;
        message->shape_signature = (int32_t *)tensor->shape_signature;
        if (tensor->tensor_name && strcmp(tensor->tensor_name, tensor->name) != 0)
            message->tensor_name = (char *)tensor->tensor_name;
    }
    return messages;
}

static Elkhorn__V1__PlanEntry **write_plan(const elk_description *description, size_t length,
                                           elk_arena *arena)
{
    Elkhorn__V1__PlanEntry **messages =
        elk_arena_messages(arena, &elkhorn__v1__plan_entry__descriptor, length);
    for (size_t i = 0; messages && i < length; i++) {
        const elk_plan_entry *entry = elk_description_plan_entry(description, i);
        messages[i]->kind = entry->kind;
        messages[i]->name = (char *)entry->name;
        messages[i]->detail = (char *)entry->detail;
        messages[i]->bytes = entry->bytes;
        messages[i]->multiply_adds = entry->multiply_adds;
    }
    return messages;
}

static void write_entry_point(const elk_description *description, elk_arena *arena,
                              Elkhorn__V1__EntryPoint *message)
{
    const elk_summary *summary = elk_description_summary(description);
    message->name = (char *)summary->entry_point;
    message->n_inputs = summary->input_count;
    message->inputs = write_tensors(description, elk_description_input, message->n_inputs, arena);
    message->n_outputs = summary->output_count;
    message->outputs =
        write_tensors(description, elk_description_output, message->n_outputs, arena);
    message->n_plan = summary->plan_length;
    message->plan = write_plan(description, message->n_plan, arena);
    message->subgraph = summary->subgraph;
    message->has_dynamic_outputs = summary->has_dynamic_outputs;
    message->needs_shapes = summary->needs_shapes;
}

/* Copies the fields that an entry point has to the same ones of a model. */
static void apply_entry_point(const Elkhorn__V1__EntryPoint *entry,
                              Elkhorn__V1__ModelDescription *model)
{
    model->entry_point = entry->name;
    model->n_inputs = entry->n_inputs;
    model->inputs = entry->inputs;
    model->n_outputs = entry->n_outputs;
    model->outputs = entry->outputs;
    model->n_plan = entry->n_plan;
    model->plan = entry->plan;
    model->subgraph = entry->subgraph;
    model->has_dynamic_outputs = entry->has_dynamic_outputs;
    model->needs_shapes = entry->needs_shapes;
}

void elk_wire_write_model(const elk_description *description, elk_arena *arena,
                          Elkhorn__V1__ModelDescription *message)
{
    Elkhorn__V1__EntryPoint own = ELKHORN__V1__ENTRY_POINT__INIT;
    write_entry_point(description, arena, &own);
    apply_entry_point(&own, message);

    const elk_summary *summary = elk_description_summary(description);
    message->identifier = (char *)summary->identifier;
    message->compiler_version = (char *)summary->compiler_version;
    message->native_batch = summary->native_batch;
    message->compiled = summary->compiled;
    message->stateful = summary->stateful;
    message->cached_parameter_bytes = summary->cached_parameter_bytes;
    message->streamed_parameter_bytes = summary->streamed_parameter_bytes;
    message->attachment.data = (uint8_t *)summary->attachment;
    message->attachment.len = summary->attachment_size;
    message->metadata.data = (uint8_t *)summary->metadata;
    message->metadata.len = summary->metadata_size;

    message->n_entry_points = summary->entry_point_count;
    message->entry_points =
        elk_arena_messages(arena, &elkhorn__v1__entry_point__descriptor, message->n_entry_points);
    for (size_t i = 0; message->entry_points && i < message->n_entry_points; i++)
        write_entry_point(elk_description_entry_point(description, i), arena,
                          message->entry_points[i]);
}

Elkhorn__V1__ModelDescription elk_wire_entry_point(const Elkhorn__V1__ModelDescription *model,
                                                   size_t index)
{
    Elkhorn__V1__ModelDescription entry = *model;
    apply_entry_point(model->entry_points[index], &entry);
    entry.max_batch = model->entry_points[index]->max_batch;
    entry.n_entry_points = 0;
    entry.attachment = entry.metadata = (ProtobufCBinaryData){0};
    return entry;
}

bool elk_wire_read_summary(const Elkhorn__V1__ModelDescription *message, elk_summary *out_summary)
{
    *out_summary = (elk_summary){
        .input_count = message->n_inputs,
        .output_count = message->n_outputs,
        .plan_length = message->n_plan,
        .identifier = message->identifier,
        .compiler_version = message->compiler_version,
        .unsupported = "",
        .refusal = "",
        .native_batch = message->native_batch,
        .compiled = message->compiled,
        .stateful = message->stateful,
        .cached_parameter_bytes = message->cached_parameter_bytes,
        .streamed_parameter_bytes = message->streamed_parameter_bytes,
        .attachment = message->attachment.data,
        .attachment_size = message->attachment.len,
        .metadata = message->metadata.data,
        .metadata_size = message->metadata.len,
        .entry_point_count = message->n_entry_points,
        .entry_point = message->entry_point,
        .subgraph = message->subgraph,
        .has_dynamic_outputs = message->has_dynamic_outputs,
        .needs_shapes = message->needs_shapes,
    };
    return message->native_batch >= 1 && message->subgraph >= 0 &&
           message->attachment.len <= ELK_MAX_ATTACHMENT_BYTES &&
           message->metadata.len <= ELK_MAX_METADATA_BYTES;
}

static bool read_shape(const int32_t *dimensions, size_t rank, int32_t *out_shape)
{
    if (rank > ELK_MAX_RANK) return false;
    for (size_t axis = 0; axis < rank; axis++) {
        if (dimensions[axis] < 0) return false;
        out_shape[axis] = dimensions[axis];
    }
    return true;
}

static bool read_signature(const Elkhorn__V1__Tensor *message, elk_tensor_info *tensor)
{
    const bool given = message->n_shape_signature > 0;
    if (given && message->n_shape_signature != message->n_shape) return false;
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        const int32_t size = given ? message->shape_signature[axis] : tensor->shape[axis];
        if (size != -1 && size != tensor->shape[axis]) return false;
        tensor->shape_signature[axis] = size;
    }
    return true;
}

bool elk_wire_read_tensor(const Elkhorn__V1__Tensor *message, elk_tensor_info *out_tensor)
{
    elk_tensor_info tensor = {
        .name = message->name,
        .tensor_index = message->tensor_index,
        .dtype = (elk_dtype)message->dtype,
        .rank = (int32_t)message->n_shape,
        .scale = message->scale,
        .zero_point = message->zero_point,
        .element_count = 1,
        .device_rank = (int32_t)message->n_device_shape,
        .padded_bytes = (size_t)message->padded_bytes,
        .device_layout = (elk_layout)message->device_layout,
        .role = message->role,
        .tensor_name = *message->tensor_name ? message->tensor_name : message->name,
        .last_operator = message->last_operator,
        .class_count = message->class_count > 0 ? message->class_count : 0,
    };
    const size_t element_size = elk_dtype_size(tensor.dtype);
    if (!element_size || message->device_layout > ELK_LAYOUT_SLICED ||
        !read_shape(message->shape, message->n_shape, tensor.shape) ||
        !read_signature(message, &tensor) ||
        !read_shape(message->device_shape, message->n_device_shape, tensor.device_shape))
        return false;
    for (int32_t axis = 0; axis < tensor.rank; axis++)
        if (__builtin_mul_overflow(tensor.element_count, tensor.shape[axis], &tensor.element_count))
            return false;
    if (tensor.element_count > INT32_MAX / element_size) return false;
    tensor.bytes = tensor.element_count * element_size;
    *out_tensor = tensor;
    return true;
}

bool elk_wire_read_plan_entry(const Elkhorn__V1__PlanEntry *message, elk_plan_entry *out_entry)
{
    *out_entry = (elk_plan_entry){(elk_plan_kind)message->kind, message->name, message->detail,
                                  message->bytes, message->multiply_adds};
    return message->kind <= ELK_PLAN_TRANSFER;
}

void elk_wire_write_device(const elk_device_info *info, Elkhorn__V1__Device *message)
{
    message->uri = (char *)info->uri;
    message->kind = (char *)info->kind;
    message->path = (char *)info->path;
    message->name = (char *)info->name;
    message->accelerator = info->accelerator;
}

void elk_wire_read_device(const Elkhorn__V1__Device *message, elk_device_info *out_info)
{
    *out_info = (elk_device_info){.accelerator = message->accelerator};
    snprintf(out_info->uri, sizeof out_info->uri, "%s", message->uri);
    snprintf(out_info->kind, sizeof out_info->kind, "%s", message->kind);
    snprintf(out_info->path, sizeof out_info->path, "%s", message->path);
    snprintf(out_info->name, sizeof out_info->name, "%s", message->name);
}

void elk_wire_write_statistics(const elk_device_stats *stats,
                               Elkhorn__V1__DeviceStatistics *message)
{
    message->succeeded = stats->succeeded;
    message->failed = stats->failed;
    message->cancelled = stats->cancelled;
    message->expired = stats->expired;
    message->refused = stats->refused;
    message->queued = stats->queued;
    message->active = stats->active;
    message->latency_p50_ns = stats->latency_p50_ns;
    message->latency_p90_ns = stats->latency_p90_ns;
    message->latency_p99_ns = stats->latency_p99_ns;
    message->utilisation = stats->utilisation;
    message->parameter_uploads = stats->parameter_uploads;
    message->resets = stats->resets;
    message->link_bits_per_second = stats->link_bits_per_second;
    message->celsius = stats->celsius;
    message->clock_level = stats->clock_level;
    message->throttled = stats->throttled;
    message->threads = stats->threads;
}

enum { EVENT_NUMBERS = 4, EVENT_BYTES = EVENT_NUMBERS * sizeof "-9223372036854775808" };

char *elk_wire_write_events(elk_request *request, elk_arena *arena)
{
    elk_timing timing = {.size = sizeof timing};
    if (elk_request_get_timing(request, &timing) != ELK_OK) return NULL;
    char *text = elk_arena_allocate(arena, timing.event_count + 1, EVENT_BYTES);
    if (!text) return NULL;
    char *end = text;
    *end = '\0';
    for (size_t i = 0; i < timing.event_count; i++) {
        const elk_timing_event *event = elk_request_timing_event(request, i);
        end += snprintf(end, EVENT_BYTES + 1, "%d %" PRId32 " %" PRId64 " %" PRId64 ";",
                        (int)event->kind, event->plan_index, event->start_ns - timing.submitted_ns,
                        event->end_ns - timing.submitted_ns);
    }
    return text;
}

bool elk_wire_read_event(const char **text, elk_timing_event *out_event)
{
    long long numbers[EVENT_NUMBERS];
    for (int i = 0; i < EVENT_NUMBERS; i++) {
        char *end;
        numbers[i] = strtoll(*text, &end, 10);
        if (end == *text || *end != (i == EVENT_NUMBERS - 1 ? ';' : ' ')) return false;
        *text = end + 1;
    }
    *out_event = (elk_timing_event){(elk_timing_kind)numbers[0], (int32_t)numbers[1], numbers[2],
                                    numbers[3]};
    return numbers[0] >= 0 && numbers[0] <= ELK_TIMING_HOST_STEP && numbers[1] >= -1 &&
           numbers[1] <= INT32_MAX && numbers[2] >= 0 && numbers[2] <= numbers[3];
}
