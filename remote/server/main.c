/* elkhorn-server: acquires what a server needs, runs it, and releases it all in reverse. */
#include <malloc.h>
#include <stdlib.h>

#include "server/listener.h"
#include "server/loop.h"
#include "server/models.h"
#include "server/output.h"

enum { EXIT_USAGE = 2 };

/* By default glibc gives each large buffer back to the kernel, and faulting it in again for the
 * next request costs several times as much as everything else. */
static void keep_freed_memory(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, (int)MEBIBYTES(32));
    mallopt(M_TRIM_THRESHOLD, (int)MEBIBYTES(64));
#endif
}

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

static bool serve(const struct options *options, struct problem *problem)
{
    struct server server = {.options = options};
    elk_wire_random_name(server.instance);
    TAILQ_INIT(&server.models);
    TAILQ_INIT(&server.names);
    if (!worker_start(&server.worker, problem)) return false;
    grpc_init();
    server.queue = grpc_completion_queue_create_for_next(NULL);

    const bool started = open_device(&server, problem) &&
                         models_load_configured(&server, problem) &&
                         listener_start(options, server.queue, &server.grpc, problem);
    if (started) loop_run(&server);

    /* The worker and the device's threads call gRPC, so they end before it does. */
    models_clear(&server);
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
    if (!listener_check(options, problem)) return EXIT_USAGE;

    loop_catch_signals();
    if (!output_start(problem)) return EXIT_FAILURE;
    keep_freed_memory();
    elk_set_log_sink(log_library_message, NULL);
    if (options->verbose) elk_set_verbosity(ELK_LOG_INFO);
    /* gRPC would log each failed handshake, and quote what clients send. */
    setenv("GRPC_VERBOSITY", "NONE", false);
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
