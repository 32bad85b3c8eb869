/* What the methods do, file by file. methods.c gives them their paths. */
#ifndef ELK_SERVER_METHODS_H
#define ELK_SERVER_METHODS_H

#include "server/call.h"

typedef bool receiver(struct call *call, struct request *request, struct problem *problem);

/* infer_methods.c */
void advance_infer(struct call *call);
void advance_stream_infer(struct call *call);

/* server_methods.c */
receiver server_live, server_ready, server_metadata, describe_server, get_statistics;
receiver health_check, health_watch;
void advance_health_watch(struct call *call);

/* model_methods.c */
receiver model_ready, model_metadata, model_config, model_statistics, repository_index;

/* description_methods.c */
receiver describe_model, describe_call;

/* pending_methods.c */
receiver list_pending_calls;

/* upload_methods.c */
receiver upload, repository_load, repository_unload;

#endif
