/* A model that a server has: finding it, describing it, and uploading it when it is missed. */
#ifndef ELK_CLIENT_MODEL_H
#define ELK_CLIENT_MODEL_H

#include <stdatomic.h>

#include "client/call.h"
#include "runtime/backend.h"
#include "wire/protocol.h"

/* A stateful model's state lives on a server, for as long as its stream. */
typedef enum elk_remote_state {
    ELK_STATE_INITIAL = 0, /* whatever the server holds, the next run starts afresh */
    ELK_STATE_ON_STREAM,
    ELK_STATE_LOST, /* until it is reset */
} elk_remote_state;

typedef struct elk_remote_model {
    elk_program base;
    const elk_channel *channel;
    char id[ELK_MODEL_ID_BYTES];
    uint32_t max_batch;

    /* The file is the runtime's, and is empty for a model loaded by name. The rest is owned. */
    Elkhorn__V1__UploadRequest upload;
    atomic_bool uploading;
    atomic_uint uploads; /* rounds of them that have succeeded since the load */

    /* These belong to the model's one job, or to whoever resets it. */
    elk_rpc *stream;
    elk_remote_state state;
} elk_remote_model;

elk_status elk_remote_model_load(const elk_channel *channel, const elk_model_source *source,
                                 elk_remote_model **out_model);
void elk_remote_model_destroy(elk_remote_model *model);

/* What one request knows of its search for a server that has the model. */
typedef struct elk_misses {
    unsigned uploads; /* the model's count when the request was last sent */
    int count;
} elk_misses;

/* A server lacked the model. Succeeds if the request is worth sending again. */
elk_outcome elk_remote_model_restore(elk_remote_model *model, elk_misses *misses,
                                     elk_waiter waiter);

#endif
