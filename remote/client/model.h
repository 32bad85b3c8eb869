/* A package of the remote device: a served file, with its own shapes and state. */
#ifndef ELK_CLIENT_MODEL_H
#define ELK_CLIENT_MODEL_H

#include "client/file.h"

/* A stateful model's state lives on a server, for as long as its stream. */
typedef enum elk_remote_state {
    ELK_STATE_INITIAL = 0, /* whatever the server holds, the next run starts afresh */
    ELK_STATE_ON_STREAM,
    ELK_STATE_LOST, /* until it is reset */
} elk_remote_state;

/* How to send the requests of the main graph, or of one entry point. */
typedef struct elk_route {
    uint32_t max_batch;
    bool is_resized; /* the load has given it other shapes than it has on the server */
} elk_route;

typedef struct elk_remote_model {
    elk_program base;
    elk_served_file *file;

    /* These belong to the model's one job, or to whoever resets it. */
    elk_rpc *stream;
    elk_remote_state state;

    elk_route routes[]; /* the main graph's, and then each entry point's */
} elk_remote_model;

/* The caller owns `base.description`. */
elk_status elk_remote_model_load(const elk_channel *channel, const elk_model_source *source,
                                 elk_remote_model **out_model);

/* The same, with no call to a server: an instance is one more stream. */
elk_status elk_remote_model_instantiate(const elk_remote_model *origin,
                                        elk_remote_model **out_model);

void elk_remote_model_destroy(elk_remote_model *model);

static inline elk_remote_model *elk_remote_model_of(const elk_program *program)
{
    return ELK_CONTAINER(program, elk_remote_model, base);
}

static inline const elk_route *elk_route_of(const elk_job *job)
{
    return &elk_remote_model_of(job->program)->routes[job->description->entry_index + 1];
}

#endif
