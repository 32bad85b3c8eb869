/* Several devices seen as one: their events, their health and their statistics. */
#include "backends/composite/group.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/interrupt.h"

/* One member is enough for these. */
enum {
    ANY_MEMBER_CAPABILITIES = ELK_CAN_RUN_COMPILED | ELK_CAN_READ_TEMPERATURE | ELK_CAN_LOAD_BY_NAME
};

bool elk_group_add(elk_group *group, elk_device *device)
{
    for (size_t i = 0; i < group->count; i++)
        if (elk_members_are_shared(group->members[i].device, device)) return false;

    elk_backend *base = &group->base;
    base->forwards = true;
    const uint32_t offered = elk_device_capabilities(device);
    const uint32_t common = group->count ? base->capabilities & offered : offered;
    base->capabilities = common | ((base->capabilities | offered) & ANY_MEMBER_CAPABILITIES);

    elk_device_settings settings = {.size = sizeof settings};
    if (!group->count && elk_device_get_settings(device, &settings) == ELK_OK) {
        base->clock_hz = settings.clock_hz;
        base->bandwidth = settings.bandwidth;
    }
    const elk_performance level = elk_member_performance(device);
    if (level && level != base->performance)
        base->performance = base->performance ? ELK_PERFORMANCE_MIXED : level;

    elk_device_retain(device);
    group->members[group->count++] = (elk_member){.group = group, .device = device};
    return true;
}

/* Puts the member's name before `message`, unless it starts with it. */
static void name_member(const elk_member *member, const char *message, char *out, size_t size)
{
    const char *uri = elk_member_uri(member);
    const bool named = strncmp(message, uri, strlen(uri)) == 0;
    snprintf(out, size, "%s%s%s", named ? "" : uri, named ? "" : ": ", message);
}

/* A watchdog's event is left to the runtime, which knows whose job it was. */
static void relay_event(void *user_data, const elk_event *event)
{
    elk_member *member = user_data;
    if (event->kind == ELK_EVENT_WATCHDOG) return;
    if (event->kind == ELK_EVENT_ERROR && member->under_test &&
        !elk_member_is_faulted(member->device))
        return;
    char message[ELK_MESSAGE_BYTES];
    name_member(member, event->message, message, sizeof message);
    elk_event relayed = *event;
    relayed.message = message;
    elk_composite_relay_event(member->group->engine, &relayed);
}

elk_status elk_group_attach(elk_group *group, elk_engine *engine)
{
    group->engine = engine;
    for (elk_member *member = group->members; member < group->members + group->count; member++)
        ELK_TRY(elk_member_subscribe(member->device, relay_event, member, &member->events));
    return ELK_OK;
}

void elk_group_release_members(elk_group *group)
{
    while (group->count) {
        elk_member *member = &group->members[--group->count];
        elk_member_unsubscribe(member->events);
        elk_device_release(member->device);
    }
}

size_t elk_group_count_healthy(const elk_group *group)
{
    size_t healthy = 0;
    for (size_t i = 0; i < group->count; i++)
        healthy += elk_device_is_healthy(group->members[i].device);
    return healthy;
}

/* Keeps the first failure. */
static void note_outcome(elk_error *failure, const elk_member *member, elk_status status)
{
    if (status == ELK_OK || failure->status != ELK_OK) return;
    failure->status = status;
    name_member(member, elk_last_error(), failure->message, sizeof failure->message);
}

elk_status elk_group_reset(elk_backend *backend)
{
    elk_group *group = elk_group_of(backend);
    elk_error failure = {.status = ELK_OK};
    for (elk_member *member = group->members; member < group->members + group->count; member++) {
        ELK_TRY(elk_check_interrupt());
        const elk_status status = elk_device_reset(member->device);
        if (status == ELK_CANCELLED) return status;
        note_outcome(&failure, member, status);
    }
    return elk_error_restore(&failure);
}

/* A member that has faulted has said so, and is out of service. It does not fail a group that can
 * do without it: under a self-test policy, that would cost requests. */
static bool can_skip_test(elk_group *group, const elk_member *member)
{
    return elk_member_is_faulted(member->device) && group->base.ops->is_healthy(&group->base);
}

elk_status elk_group_selftest(elk_backend *backend)
{
    elk_group *group = elk_group_of(backend);
    elk_error failure = {.status = ELK_OK};
    for (elk_member *member = group->members; member < group->members + group->count; member++) {
        if (can_skip_test(group, member)) continue;
        ELK_TRY(elk_check_interrupt());
        member->under_test = true;
        const elk_status status = elk_device_selftest(member->device);
        member->under_test = false;
        if (status == ELK_CANCELLED) return status;
        if (!can_skip_test(group, member)) note_outcome(&failure, member, status);
    }
    return elk_error_restore(&failure);
}

elk_status elk_group_list_member_stats(elk_backend *backend, elk_member_visitor visit,
                                       void *user_data)
{
    const elk_group *group = elk_group_of(backend);
    for (size_t i = 0; i < group->count; i++) {
        elk_device *device = group->members[i].device;
        elk_device_stats stats = {.size = sizeof stats};
        if (elk_device_get_stats(device, &stats) != ELK_OK) /* a segment's device may be closed */
            stats = (elk_device_stats){.size = sizeof stats, .celsius = NAN};
        visit(user_data, elk_device_get_info(device), &stats, elk_device_is_healthy(device));
    }
    return ELK_OK;
}

typedef struct merger {
    elk_device_stats *total;
    const elk_device_info *latest_chip;
} merger;

static void merge_stats(void *user_data, const elk_device_info *info, const elk_device_stats *stats,
                        bool healthy)
{
    (void)healthy;
    const merger *state = user_data;
    elk_device_stats *total = state->total;
    total->resets += stats->resets;
    total->link_bits_per_second += stats->link_bits_per_second;
    total->celsius = fmax(total->celsius, stats->celsius);
    total->throttled |= stats->throttled;
    /* A chip changes its clock with its next request, so an idle one's level is out of date. */
    if (!total->clock_level || info == state->latest_chip) total->clock_level = stats->clock_level;
    if (stats->threads > total->threads) total->threads = stats->threads;
}

void elk_group_read_stats(elk_backend *backend, elk_device_stats *stats)
{
    elk_group_list_member_stats(backend, merge_stats,
                                &(merger){stats, elk_group_of(backend)->latest_chip});
}

/* A server that is down must not hide the other members. */
elk_status elk_group_list_members(elk_backend *backend, elk_device_visitor visit, void *user_data)
{
    const elk_group *group = elk_group_of(backend);
    for (size_t i = 0; i < group->count; i++) {
        elk_device *device = group->members[i].device;
        const elk_status status = elk_device_list_members(device, visit, user_data);
        if (status == ELK_CANCELLED) return status;
        if (status != ELK_OK) visit(user_data, elk_device_get_info(device));
    }
    return ELK_OK;
}

void elk_group_assume_rates(elk_backend *backend, double clock_hz, double bandwidth)
{
    const elk_group *group = elk_group_of(backend);
    for (size_t i = 0; i < group->count && (clock_hz > 0 || bandwidth > 0); i++) {
        elk_device_settings settings = {.size = sizeof settings};
        if (elk_device_get_settings(group->members[i].device, &settings) != ELK_OK) continue;
        if (clock_hz > 0) settings.clock_hz = clock_hz;
        if (bandwidth > 0) settings.bandwidth = bandwidth;
        (void)elk_device_set_settings(group->members[i].device, &settings);
    }
}
