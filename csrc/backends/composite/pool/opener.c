/* A thread for each open, whose outcome is handed over as if the caller had done the work. */
#include "backends/composite/pool/opener.h"

#include <errno.h>

#include "base/log.h"
#include "runtime/handles/device.h"
#include "runtime/handles/manager.h"
#include "runtime/handles/uri.h"
#include "runtime/requests/waiting.h"

typedef struct attempt {
    elk_opener *opener;
    elk_device_info info;
    elk_thread thread;
    bool untaken; /* it has a thread, and nobody has asked for its outcome */

    bool finished; /* guarded by the opener's lock; the rest are the thread's until then */
    elk_device *device;
    elk_error outcome;
    int error_number;
    char
        warning[ELK_MESSAGE_BYTES]; /* the first, which Python raises only on its caller's thread */
} attempt;

struct elk_opener {
    const elk_open_options *options;
    atomic_bool given_up;
    elk_mutex lock;
    elk_condition finished;
    size_t count;
    attempt attempts[ELK_MAX_MEMBERS];
};

elk_opener *elk_opener_create(const elk_open_options *options)
{
    elk_opener *opener = calloc(1, sizeof *opener);
    if (!opener) return NULL;
    opener->options = options;
    elk_mutex_init(&opener->lock);
    elk_condition_init(&opener->finished);
    return opener;
}

static bool is_given_up(void *opener)
{
    return ((elk_opener *)opener)->given_up;
}

static void *open_device(void *argument)
{
    attempt *self = argument;
    elk_opener *opener = self->opener;
    elk_set_interrupt_check(is_given_up, opener);
    elk_log_keep_next_warning(self->warning);
    elk_error_save(&self->outcome,
                   elk_device_open_found(&self->info, opener->options, &self->device));
    self->error_number = errno;
    elk_mutex_lock(&opener->lock);
    self->finished = true;
    elk_condition_signal(&opener->finished);
    elk_mutex_unlock(&opener->lock);
    return NULL;
}

static attempt *find_untaken(elk_opener *opener, const elk_device_info *info)
{
    for (attempt *each = opener->attempts; each < opener->attempts + opener->count; each++)
        if (each->untaken && elk_is_same_device(&each->info, info)) return each;
    return NULL;
}

bool elk_opener_start(elk_opener *opener, const elk_device_info *info)
{
    if (find_untaken(opener, info) && !elk_is_private(elk_uri_driver(info), info)) return false;
    /* What gets no thread is opened when it is taken. */
    if (opener->count == ELK_MAX_MEMBERS) return true;
    attempt *next = &opener->attempts[opener->count++];
    next->opener = opener;
    next->info = *info;
    next->untaken = elk_thread_start("elk-open", open_device, next, &next->thread) == ELK_OK;
    return true;
}

elk_status elk_opener_take(elk_opener *opener, const elk_device_info *info, elk_device **out_device)
{
    attempt *started = find_untaken(opener, info);
    if (!started) return elk_device_open_found(info, opener->options, out_device);
    elk_wait wait = elk_wait_begin(&opener->finished, &opener->lock, ELK_FOREVER);
    elk_status status = ELK_OK;
    elk_mutex_lock(&opener->lock);
    while (status == ELK_OK && !started->finished) status = elk_wait_step(&wait);
    elk_mutex_unlock(&opener->lock);
    ELK_TRY(status);

    elk_thread_join(started->thread);
    started->untaken = false;
    *out_device = started->device;
    if (started->warning[0]) elk_log(ELK_LOG_WARNING, "%s", started->warning);
    errno = started->error_number;
    return elk_error_restore(&started->outcome);
}

void elk_opener_destroy(elk_opener *opener)
{
    opener->given_up = true;
    for (attempt *each = opener->attempts; each < opener->attempts + opener->count; each++) {
        if (!each->untaken) continue;
        elk_thread_join(each->thread);
        elk_device_release(each->device);
    }
    elk_condition_destroy(&opener->finished);
    elk_mutex_destroy(&opener->lock);
    free(opener);
}
