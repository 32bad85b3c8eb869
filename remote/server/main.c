/* elkhorn-server: acquires what a server needs, runs it, and releases it all in reverse. */
#include <stdlib.h>

#include "server/linux/output.h"
#include "server/linux/process.h"
#include "server/loop.h"
#include "server/methods/methods.h"
#include "server/models/catalog.h"
#include "server/models/configured.h"
#include "server/transport/settings.h"
#include "server/transport/tls.h"

enum { EXIT_USAGE = 2 };

static void log_library_message(void *user_data, elk_log_level level, const char *message)
{
    (void)user_data;
    (void)level;
    log_line("%s", message);
}

static bool open_device(struct server *server, struct problem *problem)
{
    const struct options *options = server->options;
    const elk_open_options wanted = {.size = sizeof wanted,
                                     .max_pending = options->max_pending,
                                     .threads = options->threads,
                                     .performance = options->performance,
                                     .firmware = options->firmware};
    if (!succeeded(elk_device_open(options->device, &wanted, &server->device), problem))
        return false;
    const elk_device_info *info = elk_device_get_info(server->device);
    log_line("opened %s (%s)", info->uri, info->name);
    return true;
}

static void destroy_queue(grpc_completion_queue *queue)
{
    grpc_completion_queue_shutdown(queue);
    const gpr_timespec forever = gpr_inf_future(GPR_CLOCK_MONOTONIC);
    while (grpc_completion_queue_next(queue, forever, NULL).type != GRPC_QUEUE_SHUTDOWN) {
    }
    grpc_completion_queue_destroy(queue);
}

/* gRPC aborts if a server that has started is destroyed without a shutdown. */
static void abandon_start(struct server *server)
{
    if (server->connections) connections_stop_accepting(server->connections);
    grpc_server_shutdown_and_notify(server->grpc, server->queue, NULL);
    grpc_server_cancel_all_calls(server->grpc);
    (void)grpc_completion_queue_next(server->queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
}

static bool listen_and_serve(struct server *server, struct problem *problem)
{
    const struct options *options = server->options;
    SSL_CTX *tls;
    struct listeners listeners = {0};
    bool started =
        tls_create_context(options, &tls, problem) && listeners_open(options, &listeners, problem);
    if (started) {
        server->grpc = create_grpc_server(options);
        grpc_server_register_completion_queue(server->grpc, server->queue, NULL);
        grpc_server_start(server->grpc);
        started = connections_start(options, &listeners, tls, server->grpc, &server->connections,
                                    problem) &&
                  listeners_announce(options, &listeners, problem);
        if (started)
            loop_run(server);
        else
            abandon_start(server);
    }
    connections_destroy(server->connections);
    listeners_close(&listeners);
    SSL_CTX_free(tls);
    return started;
}

static bool serve(const struct options *options, struct problem *problem)
{
    struct server server = {.options = options, .methods = methods};
    elk_wire_random_name(server.instance);
    elk_link *lists[] = {&server.calls, &server.clients, &server.models, &server.names,
                         &server.states};
    for (size_t i = 0; i < ELK_COUNT_OF(lists); i++) elk_list_init(lists[i]);
    if (!worker_start(&server.worker, problem)) return false;
    grpc_init();
    server.queue = grpc_completion_queue_create_for_next(NULL);

    const bool started = open_device(&server, problem) &&
                         load_configured_models(&server, problem) &&
                         listen_and_serve(&server, problem);

    /* The worker and the device's threads call gRPC, so they end before it does. */
    catalog_clear(&server);
    worker_stop(&server.worker);
    elk_device_release(server.device);
    if (server.grpc) grpc_server_destroy(server.grpc);
    destroy_queue(server.queue);
    grpc_shutdown_blocking();
    return started;
}

static int run(int argc, char **argv, struct options *options, struct problem *problem)
{
    if (!options_parse(argc, argv, options, problem)) return EXIT_USAGE;
    if (options->help) {
        options_print_help();
        return EXIT_SUCCESS;
    }
    if (!listeners_check(options, problem)) return EXIT_USAGE;

    process_set_up();
    if (!output_start(problem)) return EXIT_FAILURE;
    elk_set_log_sink(log_library_message, NULL);
    if (options->verbose) elk_set_verbosity(ELK_LOG_INFO);
    return serve(options, problem) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct options options;
    struct problem problem;
    const int status = run(argc, argv, &options, &problem);
    if (status != EXIT_SUCCESS) log_line("%s", problem.message);
    elk_arena_free(&options.memory);
    output_stop();
    return status;
}
