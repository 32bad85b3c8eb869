/* Converts the C API's descriptions of models, devices and requests to messages and back.
 *
 * Strings and bytes are borrowed in both directions. What writes a message takes its memory from
 * `arena`, whose `exceeded` says whether the result is whole. What reads one returns false if it
 * makes no sense. */
#ifndef ELK_WIRE_DESCRIPTIONS_H
#define ELK_WIRE_DESCRIPTIONS_H

#include "elkhorn/elkhorn.h"
#include "wire/arena.h"
#include "wire/protocol.h"

/* All but `id`, `accepts_calls`, and the `max_batch` of the model and of its entry points. */
void elk_wire_write_model(const elk_description *description, elk_arena *arena,
                          Elkhorn__V1__ModelDescription *message);

/* Entry point `index` of `model` in the form of a model, so that the same functions read both. */
Elkhorn__V1__ModelDescription elk_wire_entry_point(const Elkhorn__V1__ModelDescription *model,
                                                   size_t index);

bool elk_wire_read_summary(const Elkhorn__V1__ModelDescription *message, elk_summary *out_summary);
bool elk_wire_read_tensor(const Elkhorn__V1__Tensor *message, elk_tensor_info *out_tensor);
bool elk_wire_read_plan_entry(const Elkhorn__V1__PlanEntry *message, elk_plan_entry *out_entry);

void elk_wire_write_device(const elk_device_info *info, Elkhorn__V1__Device *message);
void elk_wire_read_device(const Elkhorn__V1__Device *message, elk_device_info *out_info);

void elk_wire_write_statistics(const elk_device_stats *stats,
                               Elkhorn__V1__DeviceStatistics *message);

/* The value of ELK_PARAMETER_EVENTS for a complete request, or NULL. */
char *elk_wire_write_events(elk_request *request, elk_arena *arena);

/* Reads the event at `*text` and moves past it. False at the end too. */
bool elk_wire_read_event(const char **text, elk_timing_event *out_event);

#endif
