/* The log sink and its verbosity. */
#include "base/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/os/process.h"
#include "base/os/thread.h"

static struct {
    elk_mutex lock;
    elk_log_sink sink ELK_GUARDED_BY(lock);
    void *user_data ELK_GUARDED_BY(lock);
    atomic_int verbosity;
} logger = {.lock = ELK_MUTEX_INITIALIZER, .verbosity = ELK_LOG_WARNING};

static _Thread_local char *kept_warning;

/* The thread that held the lock at a fork does not exist in the child. */
static void unlock_in_child(void)
{
    elk_mutex_init(&logger.lock);
}

ELK_AT_LOAD(watch_forks)
{
    elk_on_fork(NULL, NULL, unlock_in_child);
}

void elk_set_log_sink(elk_log_sink sink, void *user_data)
{
    elk_mutex_lock(&logger.lock);
    logger.sink = sink;
    logger.user_data = user_data;
    elk_mutex_unlock(&logger.lock);
}

void elk_set_verbosity(int verbosity)
{
    atomic_store(&logger.verbosity, verbosity);
}

void elk_log_keep_next_warning(char *kept)
{
    kept_warning = kept;
}

void elk_log(elk_log_level level, const char *format, ...)
{
    if ((int)level > atomic_load_explicit(&logger.verbosity, memory_order_relaxed)) return;

    char message[ELK_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    for (char *c = message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f') *c = '?';
    if (level == ELK_LOG_WARNING && kept_warning) {
        memcpy(kept_warning, message, strlen(message) + 1);
        kept_warning = NULL;
        return;
    }

    elk_mutex_lock(&logger.lock);
    if (logger.sink)
        logger.sink(logger.user_data, level, message);
    else
        fprintf(stderr, "elkhorn: %s\n", message);
    elk_mutex_unlock(&logger.lock);
}
