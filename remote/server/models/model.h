/* One model that the server has loaded. */
#ifndef ELK_SERVER_MODELS_MODEL_H
#define ELK_SERVER_MODELS_MODEL_H

#include "server/server.h"
#include "wire/protocol.h"

/* The protocol has versions, and every model has this one. */
#define MODEL_VERSION "1"

struct model_source {
    ProtobufCBinaryData file, twin;
    bool pattern_outputs;
    bool uploaded;
    const char *public_key, *signature; /* NULL unless the signature must be checked */
    const elk_input_shape *shapes;      /* from --shape */
    size_t shape_count;
};

struct duration_total {
    uint64_t count, ns;
};

struct model_statistics {
    struct duration_total success, failure, input, queue, compute;
    uint64_t items;
    int64_t last_request_ns; /* 0 before the first */
};

/* What a request can run: a model's main graph, or one of its entry points. */
struct entry {
    const elk_description *description;
    const elk_summary *summary;
    bool batchable;
    uint32_t max_batch;
    uint64_t output_bytes; /* of one item, at the described shapes */
    bool gives_strings;    /* whose sizes only a run decides */
};

struct model {
    char id[ELK_MODEL_ID_BYTES];
    char id_with_twin[ELK_MODEL_ID_BYTES];
    elk_package *package;        /* never run if it is stateful: each state has an instance of it */
    grpc_byte_buffer *described; /* its ModelDescription, whose bytes every reply shares */
    struct entry main, *entry_points;

    bool uploaded;
    int users; /* names, requests and states; an upload with none may be evicted */
    int64_t used_ns;
    struct model_statistics statistics;
    struct task task;
    elk_link link;
};

/* Loads a model that is not served yet. Blocks, and may be called on the worker. */
struct model *model_create(const struct server *server, const struct model_source *source,
                           struct problem *problem);

/* The main graph if `name` is "". */
const struct entry *model_find_entry(const struct model *model, const char *name,
                                     struct problem *problem);

/* The ModelDescription of `description`, which is the model's own or was derived from it. NULL if
 * there is no memory. */
grpc_byte_buffer *model_describe(const struct server *server, const struct model *model,
                                 const elk_description *description);

/* Unloads a package now, even though replies that gRPC holds may still refer to it. Blocks. */
void unload_package(elk_package *package);

/* Hands a model that is in no list to the worker, to be unloaded. */
void model_discard(struct server *server, struct model *model);

#endif
