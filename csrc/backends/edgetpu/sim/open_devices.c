/* Lists the open simulated devices, and finds one by its URI. */
#include "backends/edgetpu/sim/open_devices.h"

#include "base/os/process.h"

/* Take this lock before a device's. */
static elk_mutex list_lock = ELK_MUTEX_INITIALIZER;
static elk_link open_devices ELK_GUARDED_BY(list_lock) = ELK_EMPTY_LIST(open_devices);

/* A forked child has none of its parent's devices, and no thread that could release the lock. */
static void reset_in_child(void)
{
    elk_mutex_init(&list_lock);
    elk_mutex_lock(&list_lock);
    elk_list_init(&open_devices);
    elk_mutex_unlock(&list_lock);
}

ELK_AT_LOAD(watch_forks)
{
    elk_on_fork(NULL, NULL, reset_in_child);
}

void elk_sim_list(elk_sim_device *sim)
{
    elk_mutex_lock(&list_lock);
    elk_list_insert_before(&open_devices, &sim->link);
    elk_mutex_unlock(&list_lock);
}

void elk_sim_unlist(elk_sim_device *sim)
{
    elk_mutex_lock(&list_lock);
    elk_list_remove(&sim->link);
    elk_mutex_unlock(&list_lock);
}

/* The newest, since one that has been closed may still be shutting down. NULL if there is none. */
static elk_sim_device *find(const char *uri) ELK_REQUIRES(list_lock)
{
    for (elk_link *link = open_devices.previous; link != &open_devices; link = link->previous) {
        elk_sim_device *sim = ELK_CONTAINER(link, elk_sim_device, link);
        if (!strcmp(sim->uri, uri)) return sim;
    }
    return NULL;
}

elk_status elk_sim_with_device(elk_device *device, elk_sim_action action, void *argument)
{
    if (!device) return elk_fail(ELK_INVALID_ARGUMENT, "the device is NULL");
    const elk_device_info *info = elk_device_get_info(device);
    if (strcmp(info->kind, "sim") != 0)
        return elk_fail(ELK_UNSUPPORTED, "%s is not a simulated device", info->uri);
    const bool is_open = elk_device_is_open(device);

    elk_mutex_lock(&list_lock);
    elk_sim_device *sim = is_open ? find(info->uri) : NULL;
    if (!sim) {
        elk_mutex_unlock(&list_lock);
        return elk_fail(ELK_CLOSED, "%s is closed", info->uri);
    }
    elk_mutex_lock(&sim->lock);
    elk_mutex_unlock(&list_lock);
    action(sim, argument);
    elk_condition_broadcast(&sim->changed);
    elk_mutex_unlock(&sim->lock);
    return ELK_OK;
}
