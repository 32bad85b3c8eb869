/* Passes standard error through two pipes, the second of which is a bounded queue.
 *
 *   descriptor 2 -> collect() -> queue -> forward() -> the real standard error
 *
 * The descriptor itself is replaced because current gRPC and libusb write straight to it. Making
 * the real one non-blocking would also do that to every process that shares it, such as a shell. */
#include "server/linux/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/clock.h"
#include "base/os/thread.h"

enum { READ_END, WRITE_END };
enum { QUEUE_BYTES = 256 << 10 };

static struct {
    bool diverted;
    int real_stderr, queue_input;
    FILE *written, *queued;
    elk_thread forwarder;
    atomic_ulong dropped_lines;
} output;

/* Gives up if the reader has gone. */
static void write_all(int descriptor, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        const ssize_t count = write(descriptor, text, left);
        if (count >= 0) {
            text += count;
            left -= (size_t)count;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return;
        }
    }
}

/* A pipe takes up to PIPE_BUF bytes whole or not at all. */
static void *collect(void *unused)
{
    for (char line[PIPE_BUF]; fgets(line, sizeof line, output.written);)
        if (write(output.queue_input, line, strlen(line)) < 0) output.dropped_lines++;
    close(output.queue_input);
    return unused;
}

static void *forward(void *unused)
{
    for (char line[PIPE_BUF]; fgets(line, sizeof line, output.queued);) {
        write_all(output.real_stderr, line);
        const unsigned long dropped = atomic_exchange(&output.dropped_lines, 0);
        if (!dropped) continue;
        snprintf(line, sizeof line, LOG_PREFIX "dropped %lu lines while the log was not read\n",
                 dropped);
        write_all(output.real_stderr, line);
    }
    return unused;
}

/* gRPC says why it aborts, and the threads need a moment to pass that on. */
static void delay_abort(int number)
{
    enum { DELAY_MS = 200 };
    poll(NULL, 0, DELAY_MS);
    (void)raise(number);
}

static bool open_pipe(FILE **out_reader, int *out_writer)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return false;
    *out_writer = ends[WRITE_END];
    *out_reader = fdopen(ends[READ_END], "r");
    return *out_reader != NULL;
}

/* The process exits after a failure, so nothing is undone. */
static bool divert(struct problem *problem)
{
    int new_stderr;
    output.real_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (output.real_stderr < 0 || !open_pipe(&output.written, &new_stderr) ||
        !open_pipe(&output.queued, &output.queue_input))
        return fail(problem, ELK_OUT_OF_MEMORY, "cannot set up the log: %s", strerror(errno));
    fcntl(output.queue_input, F_SETFL, O_NONBLOCK);
    fcntl(output.queue_input, F_SETPIPE_SZ, QUEUE_BYTES);

    elk_thread collector;
    if (!os_succeeded(elk_thread_start("elk-log-collect", collect, NULL, &collector), problem) ||
        !os_succeeded(elk_thread_start("elk-log-forward", forward, NULL, &output.forwarder),
                      problem))
        return false;
    elk_thread_detach(collector);
    dup2(new_stderr, STDERR_FILENO);
    close(new_stderr);
    const struct sigaction once = {.sa_handler = delay_abort, .sa_flags = SA_RESETHAND};
    sigaction(SIGABRT, &once, NULL);
    output.diverted = true;
    return true;
}

bool output_start(struct problem *problem)
{
    /* A file has no reader to wait for. */
    struct stat facts;
    if (fstat(STDERR_FILENO, &facts) != 0 || S_ISREG(facts.st_mode)) return true;
    return divert(problem);
}

void output_stop(void)
{
    if (!output.diverted) return;
    /* This closes the first pipe, which ends both threads in turn. */
    dup2(output.real_stderr, STDERR_FILENO);
    if (!elk_thread_join_until(output.forwarder, elk_deadline_in(ELK_SECOND))) close(STDERR_FILENO);
}

static void *print(void *text)
{
    write_all(STDOUT_FILENO, text);
    free(text);
    return NULL;
}

bool output_print(char *text, struct problem *problem)
{
    elk_thread printer;
    const bool started =
        os_succeeded(elk_thread_start("elk-print", print, text, &printer), problem);
    if (started)
        elk_thread_detach(printer);
    else
        free(text);
    return started;
}
