/* The process-wide list of open devices. */
#include "runtime/handles/manager.h"

#include <string.h>

#include "runtime/requests/waiting.h"

typedef struct holding {
    elk_link link;
    elk_engine *engine;
    elk_open_options options; /* of the first opener, with its own copy of `firmware` */
    int handles;              /* 0 while it is being opened or closed */
} holding;

static struct {
    elk_mutex lock; /* guards the holdings; never held across a call into a backend */
    elk_condition settled;
    elk_link holdings;
} manager;

/* A child holds nothing: what its parent opened belongs to threads that it does not have. */
static void start_afresh(void)
{
    elk_mutex_init(&manager.lock);
    elk_condition_init(&manager.settled);
    elk_list_init(&manager.holdings);
}

__attribute__((constructor)) static void start_manager(void)
{
    start_afresh();
    pthread_atfork(NULL, NULL, start_afresh);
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

static holding *find(const elk_driver *driver, const elk_device_info *info)
{
    if (elk_is_private(driver, info)) return NULL;
    ELK_FOR_EACH (link, &manager.holdings) {
        holding *held = ELK_CONTAINER(link, holding, link);
        if (elk_is_same_device(&held->engine->info, info)) return held;
    }
    return NULL;
}

static bool differs(int64_t wanted, int64_t current)
{
    return wanted && wanted != current;
}

/* The name of an option that the open device cannot honour, or NULL. */
static const char *find_conflict(const holding *held, const elk_open_options *wanted)
{
    const elk_open_options *current = &held->options;
    elk_mutex_lock(&held->engine->lock);
    const int32_t max_pending = held->engine->settings.max_pending;
    elk_mutex_unlock(&held->engine->lock);

    elk_performance level = held->engine->performance;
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

static elk_status share(holding *held, const elk_open_options *options)
{
    const char *uri = held->engine->info.uri;
    if (held->options.exclusive)
        return elk_fail(ELK_DEVICE_BUSY, "%s is open exclusively elsewhere in this process", uri);
    if (options->exclusive)
        return elk_fail(ELK_DEVICE_BUSY,
                        "%s is already open in this process, so it cannot be had exclusively", uri);
    const char *conflict = find_conflict(held, options);
    if (conflict)
        return elk_fail(ELK_DEVICE_BUSY,
                        "%s is already open in this process with another '%s': leave that option "
                        "out to share the device, or close the other handles",
                        uri, conflict);
    held->handles++;
    elk_engine_retain(held->engine);
    return ELK_OK;
}

static void destroy(holding *held)
{
    if (held->engine) elk_engine_release(held->engine);
    free((void *)held->options.firmware);
    free(held);
}

static holding *create(const elk_device_info *info, const elk_open_options *options)
{
    holding *held = malloc(sizeof *held);
    if (!held) return NULL;
    *held = (holding){.engine = elk_engine_create(info), .options = *options};
    held->options.firmware = options->firmware ? strdup(options->firmware) : NULL;
    if (held->engine && (held->options.firmware || !options->firmware)) return held;
    destroy(held);
    return NULL;
}

/* The lock is held, and dropped meanwhile. */
static elk_status open_first(const elk_driver *driver, const elk_device_info *info,
                             const elk_open_options *options, elk_engine **out_engine)
{
    holding *held = create(info, options);
    if (!held) return elk_out_of_memory();
    elk_list_insert_before(&manager.holdings, &held->link);
    elk_mutex_unlock(&manager.lock);
    const elk_status status = elk_engine_open(held->engine, driver, options);
    elk_mutex_lock(&manager.lock);
    elk_condition_broadcast(&manager.settled);
    if (status != ELK_OK) {
        elk_list_remove(&held->link);
        destroy(held);
        return status;
    }
    held->handles = 1;
    elk_engine_retain(held->engine);
    *out_engine = held->engine;
    return ELK_OK;
}

elk_status elk_manager_acquire(const elk_driver *driver, const elk_device_info *info,
                               const elk_open_options *options, elk_engine **out_engine)
{
    elk_wait wait = elk_wait_begin(&manager.settled, &manager.lock, ELK_FOREVER);
    elk_status status = ELK_OK;
    elk_mutex_lock(&manager.lock);
    holding *held = find(driver, info);
    for (; status == ELK_OK && held && held->handles == 0; held = find(driver, info))
        status = elk_wait_step(&wait);
    if (held) *out_engine = held->engine;
    if (status == ELK_OK)
        status = held ? share(held, options) : open_first(driver, info, options, out_engine);
    elk_mutex_unlock(&manager.lock);
    return status;
}

void elk_manager_relinquish(elk_engine *engine)
{
    elk_mutex_lock(&manager.lock);
    elk_link *link = manager.holdings.next;
    while (ELK_CONTAINER(link, holding, link)->engine != engine) link = link->next;
    holding *held = ELK_CONTAINER(link, holding, link);
    if (--held->handles == 0) {
        elk_mutex_unlock(&manager.lock);
        elk_engine_close(engine);
        elk_mutex_lock(&manager.lock);
        elk_list_remove(&held->link);
        destroy(held);
        elk_condition_broadcast(&manager.settled);
    }
    elk_mutex_unlock(&manager.lock);
}

elk_status elk_list_opened_devices(elk_device_visitor visit, void *user_data)
{
    /* A copy, so that the visitor may open and close devices. */
    elk_mutex_lock(&manager.lock);
    size_t capacity = 1, count = 0;
    ELK_FOR_EACH (link, &manager.holdings) capacity++;
    elk_device_info *infos = calloc(capacity, sizeof *infos);
    ELK_FOR_EACH (link, &manager.holdings) {
        const holding *held = ELK_CONTAINER(link, holding, link);
        if (infos && count < capacity && held->handles) infos[count++] = held->engine->info;
    }
    elk_mutex_unlock(&manager.lock);
    if (!infos) return elk_out_of_memory();
    for (size_t i = 0; i < count; i++) visit(user_data, &infos[i]);
    free(infos);
    return ELK_OK;
}
