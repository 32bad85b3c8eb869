/* A handle's connections to its servers. */
#ifndef ELK_CLIENT_CHANNEL_H
#define ELK_CLIENT_CHANNEL_H

#include <grpc/grpc.h>

#include "client/overdue.h"
#include "client/spare_buffer.h"
#include "elkhorn/device.h"

enum { ELK_CHANNEL_HEADERS = 2 };

typedef struct elk_channel {
    const char *uri;
    bool secure;
    int servers;        /* as in elk_target */
    bool hides_servers; /* more answered at the first contact than the URI stands for */
    grpc_channel *grpc;
    grpc_metadata headers[ELK_CHANNEL_HEADERS]; /* of every call */
    size_t header_count;
    elk_overdue_list *overdue;
    elk_spare_buffer *spare_buffer;
} elk_channel;

/* Connects when it is first used. `uri` must outlive it. */
elk_status elk_channel_open(const char *uri, const elk_open_options *options,
                            elk_channel *out_channel);

/* Every call has been destroyed. */
void elk_channel_close(elk_channel *channel);

#endif
