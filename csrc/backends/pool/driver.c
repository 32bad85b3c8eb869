/* The "pool" scheme: "pool" is every available Edge TPU, and "pool:A+B" the devices listed. */
#include <stdio.h>
#include <string.h>

#include "backends/pool/takeover.h"
#include "base/log.h"
#include "runtime/uri.h"

#define SCHEME "pool"
#define SEPARATOR "+"

/* Calls `use` with each name in `list`, which is shorter than ELK_URI_BYTES. */
static elk_status for_each_name(const char *list, elk_status (*use)(void *state, const char *name),
                                void *state)
{
    char copy[ELK_URI_BYTES];
    snprintf(copy, sizeof copy, "%s", list);
    char *rest = copy;
    for (int count = 1; rest; count++) {
        const char *name = strsep(&rest, SEPARATOR);
        if (count > ELK_MAX_MEMBERS)
            return elk_fail(ELK_INVALID_ARGUMENT, "a pool has at most %d members", ELK_MAX_MEMBERS);
        if (!name[0] || strncmp(name, SCHEME ":", strlen(SCHEME ":")) == 0)
            return elk_fail(ELK_INVALID_ARGUMENT,
                            "'" SCHEME
                            ":%s' is misspelt: write one list of devices with '" SEPARATOR
                            "' between them, such as pool:usb:0+pci:0",
                            list);
        ELK_TRY(use(state, name));
    }
    return ELK_OK;
}

typedef struct matches {
    size_t count, accelerators;
    char uri[ELK_URI_BYTES]; /* the last one's */
} matches;

static void count_match(void *user_data, const elk_device_info *info)
{
    matches *found = user_data;
    found->count++;
    found->accelerators += info->accelerator;
    memcpy(found->uri, info->uri, sizeof found->uri);
}

/* Appends to the pool's URI the canonical form of `name`, if it can mean only one device. */
static elk_status describe_member(void *state, const char *name)
{
    elk_device_info *info = state;
    matches found = {0};
    ELK_TRY(elk_uri_find(name, count_match, &found));
    if (!found.count)
        return elk_fail(ELK_DEVICE_NOT_FOUND,
                        "there is no device '%s' for the pool: 'elkhorn devices' lists those there "
                        "are",
                        name);
    info->accelerator |= found.accelerators > 0;
    const size_t used = strlen(info->uri), room = sizeof info->uri - used;
    const int length =
        snprintf(info->uri + used, room, "%s%s", used == strlen(SCHEME) ? ":" : SEPARATOR,
                 found.count == 1 ? found.uri : name);
    if ((size_t)length < room) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT, "a device URI has at most %d bytes, written in full",
                    ELK_URI_BYTES - 1);
}

static elk_status pool_find(const char *address, elk_device_visitor visit, void *user_data)
{
    elk_device_info info = {
        .uri = SCHEME, .kind = SCHEME, .name = "Pool of devices", .accelerator = !address[0]};
    if (address[0]) ELK_TRY(for_each_name(address, describe_member, &info));
    visit(user_data, &info);
    return ELK_OK;
}

typedef struct recruiting {
    elk_group *group;
    elk_open_options options;
    size_t wanted;     /* the size at which the group has enough, for now */
    elk_error refusal; /* the first, unless a later one is easier to mend */
} recruiting;

static elk_status enlist(recruiting *state, const elk_device_info *info)
{
    elk_device *device;
    ELK_TRY(elk_device_open(info->uri, &state->options, &device));
    const bool added = elk_group_add(state->group, device);
    if (added) state->group->base.capacity += elk_device_capacity(device);
    elk_device_release(device);
    return added ? ELK_OK : elk_fail(ELK_INVALID_ARGUMENT, "%s is in the pool twice", info->uri);
}

static void try_device(void *user_data, const elk_device_info *info)
{
    recruiting *state = user_data;
    if (state->group->count >= state->wanted) return;
    const elk_status status = enlist(state, info);
    if (status != ELK_OK && (state->refusal.status == ELK_OK || status == ELK_FIRMWARE_MISSING))
        elk_error_save(&state->refusal, status);
}

static void try_accelerator(void *user_data, const elk_device_info *info)
{
    if (info->accelerator) try_device(user_data, info);
}

static elk_status recruit_attached(recruiting *state)
{
    const size_t before = state->group->count;
    state->wanted = ELK_MAX_MEMBERS;
    ELK_TRY(elk_list_devices(try_accelerator, state));
    if (state->group->count == before || state->refusal.status == ELK_FIRMWARE_MISSING) {
        ELK_TRY(elk_error_restore(&state->refusal));
        return elk_fail(ELK_DEVICE_NOT_FOUND,
                        "no Edge TPU is attached for the pool: 'elkhorn doctor' says why one is "
                        "not seen, and 'pool:sim:0+sim:1' stands in for two");
    }
    if (state->refusal.status != ELK_OK)
        elk_log(ELK_LOG_WARNING, "the pool leaves out an Edge TPU: %s", state->refusal.message);
    return ELK_OK;
}

/* Adds the first available device that `name` can mean and that is not a member yet. */
static elk_status recruit(void *user_data, const char *name)
{
    recruiting *state = user_data;
    state->refusal.status = ELK_OK;
    if (strcmp(name, SCHEME) == 0) return recruit_attached(state);
    state->wanted = state->group->count + 1;
    if (state->wanted > ELK_MAX_MEMBERS)
        return elk_fail(ELK_INVALID_ARGUMENT, "a pool has at most %d members", ELK_MAX_MEMBERS);
    ELK_TRY(elk_uri_find(name, try_device, state));
    if (state->group->count == state->wanted) return ELK_OK;
    ELK_TRY(elk_error_restore(&state->refusal));
    return elk_fail(ELK_DEVICE_NOT_FOUND, "'%s' went away while the pool was being opened", name);
}

static elk_status pool_open(const elk_device_info *info, const elk_open_options *options,
                            elk_engine *engine, elk_backend **out_backend)
{
    elk_pool *pool = elk_pool_create();
    if (!pool) return elk_out_of_memory();
    elk_backend *backend = &pool->group.base;
    recruiting state = {.group = &pool->group, .options = *options};
    state.options.max_pending = 0; /* that bounds the pool's own queue */
    const char *colon = strchr(info->uri, ':');
    elk_error result;
    elk_error_save(&result, for_each_name(colon ? colon + 1 : SCHEME, recruit, &state));
    if (result.status == ELK_OK) {
        elk_group_serve(&pool->group, engine);
        elk_error_save(&result, elk_takeover_start(pool));
    }
    if (result.status == ELK_OK)
        *out_backend = backend;
    else
        backend->ops->close(backend);
    return elk_error_restore(&result);
}

const elk_driver elk_pool_driver = {.scheme = SCHEME, .find = pool_find, .open = pool_open};
