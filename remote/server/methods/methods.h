/* The gRPC methods: their table, and the functions that implement them. */
#ifndef ELK_SERVER_METHODS_METHODS_H
#define ELK_SERVER_METHODS_METHODS_H

#include "server/transport/call.h"

/* Every method, ending with one that has no path. */
extern const struct method methods[];

typedef bool receiver(struct call *call, struct request *request, struct problem *problem);

/* infer.c */
void advance_infer(struct call *call);
void advance_stream_infer(struct call *call);

/* status.c */
receiver server_live, server_ready, server_metadata, describe_server, get_statistics;
receiver health_check, health_watch;
void advance_health_watch(struct call *call);

/* metadata.c */
receiver model_ready, model_metadata, model_config, model_statistics, repository_index;

/* describe.c */
receiver describe_model, describe_call;

/* pending.c */
receiver list_pending_calls;

/* upload.c */
receiver upload, repository_load, repository_unload;

#endif
