/* Finds the servers behind one address, by repeating DescribeServer until no new one answers. */
#include "client/servers.h"

#include <string.h>

#include "client/host.h"
#include "wire/descriptions.h"

/* How long a listing waits for servers that the URI names and that are not connected. */
#define STRAGGLER_PATIENCE_NS (500 * ELK_MILLISECOND)
#define STATISTICS_TIMEOUT_NS (2 * ELK_SECOND)

static elk_status describe(const elk_channel *channel, bool once, elk_arena *arena,
                           Elkhorn__V1__ServerDescription **out_server)
{
    const Elkhorn__V1__DescribeServerRequest request = ELKHORN__V1__DESCRIBE_SERVER_REQUEST__INIT;
    const elk_question question = {.method = ELK_METHOD(ELK_REMOTE_SERVICE, "DescribeServer"),
                                   .request = &request.base,
                                   .reply_type = &elkhorn__v1__server_description__descriptor,
                                   .once = once};
    void *reply = NULL;
    const elk_status status = elk_ask(channel, &question, arena, &reply).status;
    *out_server = reply;
    return status;
}

elk_status elk_servers_describe(const elk_channel *channel, elk_arena *arena,
                                Elkhorn__V1__ServerDescription **out_server)
{
    return describe(channel, false, arena, out_server);
}

static bool is_known(const elk_survey *survey, const Elkhorn__V1__ServerDescription *server)
{
    for (int i = 0; i < survey->count; i++)
        if (strcmp(survey->servers[i]->instance, server->instance) == 0) return true;
    return false;
}

/* Adds to `survey` until three rounds bring nobody new, since other calls take turns too. */
static elk_status take_survey(const elk_channel *channel, elk_survey *survey)
{
    for (int repeats = 0; repeats <= 3 * survey->count && survey->count < ELK_MAX_SERVERS;) {
        Elkhorn__V1__ServerDescription *server;
        ELK_TRY(elk_servers_describe(channel, &survey->arena, &server));
        repeats = is_known(survey, server) ? repeats + 1 : 0;
        if (repeats == 0) survey->servers[survey->count++] = server;
    }
    return ELK_OK;
}

/* gRPC has one code for every failure to connect. Only its words tell of TLS. */
static elk_status explain_silence(const elk_channel *channel)
{
    const char *cause = elk_last_error();
    if (!channel->secure)
        return elk_fail(ELK_DEVICE_NOT_FOUND,
                        "%s. Check that elkhorn serve listens there; with TLS, write grpcs://",
                        cause);
    /* It drops every address for which it cannot set up TLS. */
    if (strstr(cause, "empty address list"))
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "cannot set up TLS for %s. Check that the PEM files are whole, and that "
                        "key= belongs to cert= and has no passphrase",
                        channel->uri);
    if (strcasestr(cause, "handshake") || strcasestr(cause, "certificate"))
        return elk_fail(ELK_DEVICE_PERMISSION,
                        "%s. Check that the server uses TLS, and that its certificate is for this "
                        "host name, has not expired and is vouched for by ca= or $ELKHORN_CA",
                        cause);
    return elk_fail(ELK_DEVICE_NOT_FOUND,
                    "%s. Check that elkhorn serve listens there, and whether it wants a client's "
                    "certificate, from cert= and key=",
                    cause);
}

elk_status elk_servers_meet(const elk_channel *channel, elk_survey *survey)
{
    const elk_status status = describe(channel, true, &survey->arena, &survey->servers[0]);
    if (status != ELK_OK) return status == ELK_DEVICE_LOST ? explain_silence(channel) : status;
    survey->count = 1;
    return take_survey(channel, survey);
}

elk_status elk_servers_list_members(const elk_channel *channel, elk_device_visitor visit,
                                    void *user_data)
{
    elk_survey survey = {0};
    const int64_t deadline_ns = elk_deadline_in(STRAGGLER_PATIENCE_NS);
    elk_status status = take_survey(channel, &survey);
    while (status == ELK_OK && survey.count < channel->servers && elk_now_ns() < deadline_ns) {
        status = elk_host->sleep_interruptibly(elk_deadline_in(STRAGGLER_PATIENCE_NS / 10));
        if (status == ELK_OK) status = take_survey(channel, &survey);
    }
    for (int i = 0; status == ELK_OK && i < survey.count; i++) {
        for (size_t j = 0; j < survey.servers[i]->n_devices; j++) {
            elk_device_info info;
            elk_wire_read_device(survey.servers[i]->devices[j], &info);
            visit(user_data, &info);
        }
    }
    elk_arena_free(&survey.arena);
    return status;
}

elk_status elk_servers_list_names(const elk_channel *channel, elk_name_visitor visit,
                                  void *user_data)
{
    const Inference__RepositoryIndexRequest request = INFERENCE__REPOSITORY_INDEX_REQUEST__INIT;
    const elk_question question = {.method = ELK_METHOD(ELK_INFERENCE_SERVICE, "RepositoryIndex"),
                                   .request = &request.base,
                                   .reply_type = &inference__repository_index_response__descriptor};
    elk_arena arena = {0};
    void *reply = NULL;
    const elk_status status = elk_ask(channel, &question, &arena, &reply).status;
    const Inference__RepositoryIndexResponse *index = reply;
    for (size_t i = 0; index && i < index->n_models; i++) visit(user_data, index->models[i]->name);
    elk_arena_free(&arena);
    return status;
}

void elk_servers_read_stats(const elk_channel *channel, elk_device_stats *stats)
{
    const Elkhorn__V1__GetStatisticsRequest request = ELKHORN__V1__GET_STATISTICS_REQUEST__INIT;
    const elk_question question = {.method = ELK_METHOD(ELK_REMOTE_SERVICE, "GetStatistics"),
                                   .request = &request.base,
                                   .reply_type = &elkhorn__v1__device_statistics__descriptor,
                                   .timeout_ns = STATISTICS_TIMEOUT_NS,
                                   .once = true};
    elk_arena arena = {0};
    void *reply = NULL;
    if (elk_ask(channel, &question, &arena, &reply).status == ELK_OK) {
        const Elkhorn__V1__DeviceStatistics *figures = reply;
        stats->resets = figures->resets;
        stats->link_bits_per_second = figures->link_bits_per_second;
        stats->celsius = figures->celsius;
        if (figures->clock_level <= ELK_PERFORMANCE_MAX)
            stats->clock_level = (elk_performance)figures->clock_level;
        stats->throttled = figures->throttled;
        stats->threads = figures->threads;
    }
    elk_arena_free(&arena);
}

elk_status elk_servers_check_health(const elk_channel *channel, bool once, elk_waiter waiter)
{
    const Inference__ServerReadyRequest request = INFERENCE__SERVER_READY_REQUEST__INIT;
    const elk_question question = {.method = ELK_METHOD(ELK_INFERENCE_SERVICE, "ServerReady"),
                                   .request = &request.base,
                                   .reply_type = &inference__server_ready_response__descriptor,
                                   .once = once,
                                   .waiter = waiter};
    elk_arena arena = {0};
    void *reply = NULL;
    elk_status status = elk_ask(channel, &question, &arena, &reply).status;
    if (status == ELK_OK && !((const Inference__ServerReadyResponse *)reply)->ready)
        status = elk_fail(ELK_DEVICE_FAULT, "the device behind %s is not healthy", channel->uri);
    elk_arena_free(&arena);
    return status;
}
