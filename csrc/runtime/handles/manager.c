/* The process-wide list of open devices. */
#include "runtime/handles/manager.h"

#include <string.h>

#include "base/os/process.h"
#include "runtime/requests/waiting.h"

static elk_mutex manager_lock; /* never held across a call into a backend */
static elk_condition open_or_close_ended;
static elk_link entries ELK_GUARDED_BY(manager_lock);

/* One open device. */
typedef struct entry {
    elk_link link;
    elk_engine *engine;
    elk_open_options options; /* of the first opener, with its own copy of `firmware` */
    int handles ELK_GUARDED_BY(manager_lock); /* 0 while it is being opened or closed */
} entry;

/* A forked child starts with no devices: its parent's belong to threads that it does not have. */
static void start_empty(void)
{
    elk_mutex_init(&manager_lock);
    elk_condition_init(&open_or_close_ended);
    elk_mutex_lock(&manager_lock);
    elk_list_init(&entries);
    elk_mutex_unlock(&manager_lock);
}

ELK_AT_LOAD(start_manager)
{
    start_empty();
    elk_on_fork(NULL, NULL, start_empty);
}

/* A path outlasts a number, which shifts when another device is plugged in. */
static const char *identity(const elk_device_info *info)
{
    return info->path[0] ? info->path : info->uri;
}

bool elk_is_same_device(const elk_device_info *a, const elk_device_info *b)
{
    return strcmp(a->kind, b->kind) == 0 && strcmp(identity(a), identity(b)) == 0;
}

bool elk_is_private(const elk_driver *driver, const elk_device_info *info)
{
    return driver->private_backends || (driver->is_private && driver->is_private(info));
}

static entry *find(const elk_driver *driver, const elk_device_info *info) ELK_REQUIRES(manager_lock)
{
    if (elk_is_private(driver, info)) return NULL;
    ELK_FOR_EACH (link, &entries) {
        entry *known = ELK_CONTAINER(link, entry, link);
        if (elk_is_same_device(&known->engine->info, info)) return known;
    }
    return NULL;
}

static bool differs(int64_t wanted, int64_t current)
{
    return wanted && wanted != current;
}

/* The name of an option that the open device cannot honour, or NULL. */
static const char *find_conflict(const entry *known, const elk_open_options *wanted)
{
    const elk_open_options *current = &known->options;
    elk_mutex_lock(&known->engine->lock);
    const int32_t max_pending = known->engine->settings.max_pending;
    elk_mutex_unlock(&known->engine->lock);

    elk_performance level = known->engine->performance;
    if (!level) level = current->performance ? current->performance : ELK_PERFORMANCE_HIGH;
    if (differs(wanted->performance, level)) return "performance";
    if (differs(wanted->threads, current->threads ? current->threads : elk_available_cores()))
        return "threads";
    if (differs(wanted->max_pending, max_pending)) return "max_pending";
    if (differs(wanted->read_queue, current->read_queue)) return "read_queue";
    if (differs(wanted->debug, current->debug)) return "debug";
    if (differs(wanted->reload_firmware, current->reload_firmware)) return "reload_firmware";
    if (wanted->firmware && current->firmware && strcmp(wanted->firmware, current->firmware) != 0)
        return "firmware";
    return NULL;
}

static elk_status share(entry *known, const elk_open_options *options) ELK_REQUIRES(manager_lock)
{
    const char *uri = known->engine->info.uri;
    if (known->options.exclusive)
        return elk_fail(ELK_DEVICE_BUSY, "%s is open exclusively elsewhere in this process", uri);
    if (options->exclusive)
        return elk_fail(ELK_DEVICE_BUSY,
                        "%s is already open in this process, so it cannot be had exclusively", uri);
    const char *conflict = find_conflict(known, options);
    if (conflict)
        return elk_fail(ELK_DEVICE_BUSY,
                        "%s is already open in this process with another '%s': leave that option "
                        "out to share the device, or close the other handles",
                        uri, conflict);
    known->handles++;
    elk_engine_retain(known->engine);
    return ELK_OK;
}

static void destroy(entry *known)
{
    if (known->engine) elk_engine_release(known->engine);
    free((void *)known->options.firmware);
    free(known);
}

static entry *create(const elk_device_info *info, const elk_open_options *options)
{
    entry *known = malloc(sizeof *known);
    if (!known) return NULL;
    *known = (entry){.engine = elk_engine_create(info), .options = *options};
    known->options.firmware = options->firmware ? strdup(options->firmware) : NULL;
    if (known->engine && (known->options.firmware || !options->firmware)) return known;
    destroy(known);
    return NULL;
}

/* Drops the lock meanwhile. */
static elk_status open_first(const elk_driver *driver, const elk_device_info *info,
                             const elk_open_options *options, elk_engine **out_engine)
    ELK_REQUIRES(manager_lock)
{
    entry *known = create(info, options);
    if (!known) return elk_out_of_memory();
    elk_list_insert_before(&entries, &known->link);
    elk_mutex_unlock(&manager_lock);
    const elk_status status = elk_engine_open(known->engine, driver, options);
    elk_mutex_lock(&manager_lock);
    elk_condition_broadcast(&open_or_close_ended);
    if (status != ELK_OK) {
        elk_list_remove(&known->link);
        destroy(known);
        return status;
    }
    known->handles = 1;
    elk_engine_retain(known->engine);
    *out_engine = known->engine;
    return ELK_OK;
}

elk_status elk_manager_acquire(const elk_driver *driver, const elk_device_info *info,
                               const elk_open_options *options, elk_engine **out_engine)
{
    elk_wait wait = elk_wait_begin(ELK_FOREVER);
    elk_status status = ELK_OK;
    elk_mutex_lock(&manager_lock);
    entry *known = find(driver, info);
    for (; status == ELK_OK && known && known->handles == 0; known = find(driver, info))
        status = elk_wait_step(&wait, &open_or_close_ended, &manager_lock);
    if (known) *out_engine = known->engine;
    if (status == ELK_OK)
        status = known ? share(known, options) : open_first(driver, info, options, out_engine);
    elk_mutex_unlock(&manager_lock);
    return status;
}

void elk_manager_relinquish(elk_engine *engine)
{
    elk_mutex_lock(&manager_lock);
    elk_link *link = entries.next;
    while (ELK_CONTAINER(link, entry, link)->engine != engine) link = link->next;
    entry *known = ELK_CONTAINER(link, entry, link);
    if (--known->handles == 0) {
        elk_mutex_unlock(&manager_lock);
        elk_engine_close(engine);
        elk_mutex_lock(&manager_lock);
        elk_list_remove(&known->link);
        destroy(known);
        elk_condition_broadcast(&open_or_close_ended);
    }
    elk_mutex_unlock(&manager_lock);
}

elk_status elk_list_opened_devices(elk_device_visitor visit, void *user_data)
{
    /* A copy, so that the visitor may open and close devices. */
    elk_mutex_lock(&manager_lock);
    size_t capacity = 1, count = 0;
    ELK_FOR_EACH (link, &entries) capacity++;
    elk_device_info *infos = calloc(capacity, sizeof *infos);
    ELK_FOR_EACH (link, &entries) {
        const entry *known = ELK_CONTAINER(link, entry, link);
        if (infos && count < capacity && known->handles) infos[count++] = known->engine->info;
    }
    elk_mutex_unlock(&manager_lock);
    if (!infos) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++) visit(user_data, &infos[i]);
    free(infos);
    return ELK_OK;
}
