/* Runs each open in the background, and hands its outcome over as if the caller had done it. */
#include "backends/composite/pool/opener.h"

#include "base/background.h"
#include "base/log.h"

typedef struct attempt {
    elk_background *call; /* NULL if it has no thread, and once its outcome has been taken */
    elk_opener *opener;
    elk_device_info info;

    /* The thread's, until its work has returned. Python raises a warning only on its caller's
     * thread, so the first is kept. */
    elk_device *device;
    char warning[ELK_MESSAGE_BYTES];
} attempt;

struct elk_opener {
    const elk_open_options *options;
    atomic_bool given_up; /* interrupts every open at once */
    size_t count;
    attempt attempts[ELK_MAX_MEMBERS];
};

elk_opener *elk_opener_create(const elk_open_options *options)
{
    elk_opener *opener = calloc(1, sizeof *opener);
    if (opener) opener->options = options;
    return opener;
}

static bool is_given_up(void *opener)
{
    return ((elk_opener *)opener)->given_up;
}

static elk_status open_device(void *argument)
{
    attempt *self = argument;
    elk_set_interrupt_check(is_given_up, self->opener);
    elk_log_keep_next_warning(self->warning);
    return elk_member_open(&self->info, self->opener->options, &self->device);
}

/* elk_opener_destroy() closes it instead, since an interrupted thread would not wait for that. */
static void leave_device_open(void *argument)
{
    (void)argument;
}

static attempt *find_untaken(elk_opener *opener, const elk_device_info *info)
{
    for (attempt *each = opener->attempts; each < opener->attempts + opener->count; each++)
        if (each->call && elk_member_is_same_device(&each->info, info)) return each;
    return NULL;
}

bool elk_opener_start(elk_opener *opener, const elk_device_info *info)
{
    if (find_untaken(opener, info) && !elk_member_is_private(info)) return false;
    /* What gets no thread is opened when it is taken. */
    if (opener->count == ELK_MAX_MEMBERS) return true;
    attempt *next = &opener->attempts[opener->count++];
    next->opener = opener;
    next->info = *info;
    (void)elk_background_start("elk-open", open_device, leave_device_open, next, &next->call);
    return true;
}

elk_status elk_opener_take(elk_opener *opener, const elk_device_info *info, elk_device **out_device)
{
    attempt *started = find_untaken(opener, info);
    if (!started) return elk_member_open(info, opener->options, out_device);
    elk_background *call = started->call;
    ELK_TRY(elk_background_wait(call, ELK_FOREVER));
    started->call = NULL;
    *out_device = started->device;
    if (started->warning[0]) elk_log(ELK_LOG_WARNING, "%s", started->warning);
    return elk_background_finish(call);
}

void elk_opener_destroy(elk_opener *opener)
{
    opener->given_up = true;
    for (attempt *each = opener->attempts; each < opener->attempts + opener->count; each++) {
        if (!each->call) continue;
        elk_background_abandon(each->call, ELK_FOREVER);
        elk_device_release(each->device);
    }
    free(opener);
}
