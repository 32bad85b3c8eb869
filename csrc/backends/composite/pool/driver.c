/* The "pool" scheme: "pool" is every available Edge TPU, and "pool:A+B" the devices listed. */
#include <stdio.h>
#include <string.h>

#include "backends/composite/pool/backend.h"
#include "backends/composite/pool/members.h"
#include "backends/composite/pool/takeover.h"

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
    ELK_TRY(elk_member_find(name, count_match, &found));
    if (!found.count)
        return elk_fail(ELK_DEVICE_NOT_FOUND,
                        "there is no device '%s' for the pool: 'elkhorn devices' lists those there "
                        "are",
                        name);
    info->accelerator |= found.accelerators > 0;
    const size_t used = strlen(info->uri), room = sizeof info->uri - used;
    const int length = snprintf(info->uri + used, room, "%s%s",
                                used == strlen(ELK_POOL_SCHEME) ? ":" : ELK_POOL_SEPARATOR,
                                found.count == 1 ? found.uri : name);
    if ((size_t)length < room) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT, "a device URI has at most %d bytes, written in full",
                    ELK_URI_BYTES - 1);
}

static elk_status pool_find(const char *address, elk_device_visitor visit, void *user_data)
{
    elk_device_info info = {.uri = ELK_POOL_SCHEME,
                            .kind = ELK_POOL_SCHEME,
                            .name = "Pool of devices",
                            .accelerator = !address[0]};
    if (address[0]) ELK_TRY(elk_pool_for_each_name(address, describe_member, &info));
    visit(user_data, &info);
    return ELK_OK;
}

/* A server must see each handle's own credentials. Local members are shared all the same. */
static bool has_server(const elk_device_info *info)
{
    return strstr(info->uri, "://") != NULL;
}

static elk_status pool_open(const elk_device_info *info, const elk_open_options *options,
                            elk_engine *engine, elk_backend **out_backend)
{
    elk_pool *pool = elk_pool_create();
    if (!pool) return elk_out_of_memory();
    elk_backend *backend = &pool->group.base;
    elk_open_options for_members = *options;
    for_members.max_pending = 0; /* that bounds the pool's own queue */
    const char *colon = strchr(info->uri, ':');
    elk_error result;
    elk_error_save(&result, elk_pool_add_members(&pool->group, colon ? colon + 1 : ELK_POOL_SCHEME,
                                                 &for_members));
    if (result.status == ELK_OK) elk_error_save(&result, elk_group_attach(&pool->group, engine));
    if (result.status == ELK_OK) elk_error_save(&result, elk_takeover_start(pool));
    if (result.status == ELK_OK)
        *out_backend = backend;
    else
        backend->ops->close(backend);
    return elk_error_restore(&result);
}

const elk_driver elk_pool_driver = {
    .scheme = ELK_POOL_SCHEME, .is_private = has_server, .find = pool_find, .open = pool_open};
