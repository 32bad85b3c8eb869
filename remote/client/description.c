/* Moves what the wire layer has read into memory that the description owns. */
#include "client/description.h"

#include <string.h>

#include "client/host.h"
#include "client/rpc.h"
#include "wire/descriptions.h"

typedef struct copier {
    elk_region *memory;
    bool out_of_memory, malformed;
} copier;

static void *allocate(copier *state, size_t count, size_t size)
{
    void *memory = elk_host->region_allocate(state->memory, count, size);
    state->out_of_memory |= !memory;
    return memory;
}

static void own_text(copier *state, const char **text)
{
    *text = elk_host->region_string(state->memory, *text, strlen(*text));
    state->out_of_memory |= !*text;
}

static void own_bytes(copier *state, const uint8_t **bytes, size_t size)
{
    uint8_t *copy = size && !state->malformed ? allocate(state, size, 1) : NULL;
    *bytes = copy ? memcpy(copy, *bytes, size) : NULL;
}

static elk_tensor_info *copy_tensors(copier *state, Elkhorn__V1__Tensor **messages, size_t count)
{
    elk_tensor_info *tensors = allocate(state, count, sizeof *tensors);
    for (size_t i = 0; tensors && i < count; i++) {
        state->malformed |= !elk_wire_read_tensor(messages[i], &tensors[i]);
        if (state->malformed) break;
        own_text(state, &tensors[i].name);
        own_text(state, &tensors[i].role);
        own_text(state, &tensors[i].tensor_name);
        own_text(state, &tensors[i].last_operator);
    }
    return tensors;
}

static elk_plan_entry *copy_plan(copier *state, Elkhorn__V1__PlanEntry **messages, size_t length)
{
    elk_plan_entry *plan = allocate(state, length, sizeof *plan);
    for (size_t i = 0; plan && i < length; i++) {
        state->malformed |= !elk_wire_read_plan_entry(messages[i], &plan[i]);
        own_text(state, &plan[i].name);
        own_text(state, &plan[i].detail);
    }
    return plan;
}

static void copy_summary(copier *state, const Elkhorn__V1__ModelDescription *message,
                         elk_summary *summary)
{
    state->malformed |= !elk_wire_read_summary(message, summary);
    own_text(state, &summary->identifier);
    own_text(state, &summary->compiler_version);
    own_text(state, &summary->entry_point);
    own_bytes(state, &summary->attachment, summary->attachment_size);
    own_bytes(state, &summary->metadata, summary->metadata_size);
}

static void copy_graph(copier *state, const Elkhorn__V1__ModelDescription *message,
                       elk_description *description)
{
    copy_summary(state, message, &description->summary);
    description->inputs = copy_tensors(state, message->inputs, message->n_inputs);
    description->outputs = copy_tensors(state, message->outputs, message->n_outputs);
    description->plan = copy_plan(state, message->plan, message->n_plan);
}

static elk_description *copy_entry_points(copier *state,
                                          const Elkhorn__V1__ModelDescription *message)
{
    elk_description *entries = allocate(state, message->n_entry_points, sizeof *entries);
    for (size_t i = 0; entries && i < message->n_entry_points; i++) {
        const Elkhorn__V1__ModelDescription entry = elk_wire_entry_point(message, i);
        entries[i] = (elk_description){.entry_index = (int32_t)i};
        copy_graph(state, &entry, &entries[i]);
    }
    return entries;
}

elk_status elk_remote_describe(const elk_channel *channel,
                               const Elkhorn__V1__ModelDescription *message,
                               elk_description **out_description)
{
    elk_description *description = elk_host->description_create();
    if (!description) return elk_out_of_memory();
    copier state = {.memory = &description->memory};
    copy_graph(&state, message, description);
    description->entry_points = copy_entry_points(&state, message);
    if (!state.malformed && !state.out_of_memory) {
        *out_description = description;
        return ELK_OK;
    }
    elk_description_free(description);
    return state.malformed ? elk_rpc_bad_reply(channel, "describes an impossible model")
                           : elk_out_of_memory();
}
