/* Questions about the servers behind a channel. */
#ifndef ELK_CLIENT_SERVERS_H
#define ELK_CLIENT_SERVERS_H

#include "client/question.h"
#include "client/target.h"
#include "wire/protocol.h"

/* Starts as {0}. The caller frees the arena. */
typedef struct elk_survey {
    Elkhorn__V1__ServerDescription *servers[ELK_MAX_SERVERS];
    int count; /* at least 1 after a success */
    elk_arena arena;
} elk_survey;

/* Asks whichever server's turn it is. */
elk_status elk_servers_describe(const elk_channel *channel, elk_arena *arena,
                                Elkhorn__V1__ServerDescription **out_server);

/* The first contact: finds the servers that are ready now, or says what to check. */
elk_status elk_servers_meet(const elk_channel *channel, elk_survey *survey);

elk_status elk_servers_list_members(const elk_channel *channel, elk_device_visitor visit,
                                    void *user_data);
elk_status elk_servers_list_names(const elk_channel *channel, elk_name_visitor visit,
                                  void *user_data);

/* Fills in what an elk_backend's `read_stats` does, unless no server answers. */
void elk_servers_read_stats(const elk_channel *channel, elk_device_stats *stats);

/* Fails unless some server is ready. `once` and `waiter` are as in elk_question. */
elk_status elk_servers_check_health(const elk_channel *channel, bool once, elk_waiter waiter);

#endif
