/* The command line. */
#ifndef ELK_SERVER_OPTIONS_H
#define ELK_SERVER_OPTIONS_H

#include "server/support/problem.h"
#include "wire/arena.h"

#define MEBIBYTES(count) ((size_t)(count) << 20)

/* One client may have this fraction of the memory, of the states and, by default, of the queue. */
enum { CLIENT_SHARES = 4 };

static inline int client_share_of(int count)
{
    return (count + CLIENT_SHARES - 1) / CLIENT_SHARES;
}

/* A flag that may be repeated. */
struct text_list {
    const char **items;
    size_t count;
};

/* `elkhorn serve --help` explains each. */
struct options {
    struct text_list listen, models, twins, shapes;
    const char *device, *performance_name, *firmware;
    const char *tls_cert, *tls_key, *tls_client_ca, *token_file, *public_key_file;
    bool allow_anyone, insecure, allow_upload, json, verbose, help;
    int threads, max_priority, max_pending, max_client_pending, max_batch;
    int max_connections, max_streams, max_calls, max_states, max_uploads;
    int max_message_mib, max_memory_mib, max_upload_mib;
    int max_run_seconds, idle_seconds, drain_seconds;

    /* Derived from the above. */
    elk_performance performance;
    const char *token, *public_key; /* NULL if there is none */

    elk_arena memory;
};

/* What the tensors of one message may take, which leaves room for the fields around them. */
static inline size_t max_tensor_bytes(const struct options *options)
{
    return MEBIBYTES(options->max_message_mib) / 16 * 15;
}

/* The caller frees `options->memory`, whatever the outcome. */
bool options_parse(int argc, char **argv, struct options *options, struct problem *problem);

void options_print_help(void);

#endif
