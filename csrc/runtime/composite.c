/* Answers a composite backend's questions about its members. Forwarding is in requests/forward.c,
 * and forecasts are in scheduling/forecast.c. */
#include "runtime/composite.h"

#include <stdio.h>

#include "runtime/handles/device.h"
#include "runtime/handles/load.h"
#include "runtime/handles/manager.h"
#include "runtime/handles/settings.h"
#include "runtime/handles/uri.h"
#include "runtime/health/events.h"
#include "runtime/requests/waiting.h"

struct elk_subscription {
    elk_engine *engine;
    elk_listener listener;
};

elk_status elk_composite_open(const elk_device_info *info, elk_backend *backend,
                              elk_device **out_device, elk_engine **out_engine)
{
    char action[sizeof "make a " + sizeof info->kind];
    snprintf(action, sizeof action, "make a %s", info->kind);
    ELK_TRY(elk_check_may_wait(action));
    ELK_TRY(elk_device_adopt(info, backend, out_device));
    *out_engine = (*out_device)->engine;
    return ELK_OK;
}

elk_status elk_member_find(const char *uri, elk_device_visitor visit, void *user_data)
{
    return elk_uri_find(uri, visit, user_data);
}

elk_status elk_member_open(const elk_device_info *info, const elk_open_options *options,
                           elk_device **out_device)
{
    return elk_device_open_found(info, options, out_device);
}

bool elk_member_is_same_device(const elk_device_info *a, const elk_device_info *b)
{
    return elk_is_same_device(a, b);
}

bool elk_member_is_private(const elk_device_info *info)
{
    return elk_is_private(elk_uri_driver(info), info);
}

void elk_member_note_refusal(elk_error *refusal, elk_status status)
{
    elk_note_refusal(refusal, status);
}

bool elk_members_are_shared(const elk_device *a, const elk_device *b)
{
    return a->engine == b->engine;
}

elk_performance elk_member_performance(const elk_device *member)
{
    return member->engine->performance;
}

bool elk_member_is_faulted(elk_device *member)
{
    return elk_engine_is_faulted(member->engine);
}

void elk_member_prefer(elk_device *member, elk_preference preference)
{
    elk_device_prefer(member, preference);
}

elk_status elk_member_subscribe(elk_device *member, elk_event_callback callback, void *user_data,
                                elk_subscription **out_subscription)
{
    elk_subscription *subscription = malloc(sizeof *subscription);
    if (!subscription) return elk_out_of_memory();
    *subscription = (elk_subscription){.engine = member->engine,
                                       .listener = {.callback = callback, .user_data = user_data}};
    elk_engine_add_listener(member->engine, &subscription->listener);
    *out_subscription = subscription;
    return ELK_OK;
}

void elk_member_unsubscribe(elk_subscription *subscription)
{
    if (!subscription) return;
    elk_engine_remove_listener(subscription->engine, &subscription->listener);
    free(subscription);
}

void elk_composite_relay_event(elk_engine *engine, const elk_event *event)
{
    elk_engine_relay(engine, event);
}

elk_status elk_member_load(elk_device *member, const elk_model_source *source,
                           elk_package **out_package)
{
    return elk_package_load_member(member, source, out_package);
}

elk_package_traits elk_member_package_traits(const elk_package *package)
{
    const elk_program *program = package->program;
    return (elk_package_traits){.cost = program->cost,
                                .has_raw_layout = program->has_raw_layout,
                                .file_id = program->file_id};
}
