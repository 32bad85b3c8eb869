/* From a URI, or from none, to an open device. */
#ifndef ELK_RUNTIME_HANDLES_URI_H
#define ELK_RUNTIME_HANDLES_URI_H

#include "runtime/handles/engine.h"

/* Acquires, from the manager, the first available device that `uri` can mean. */
elk_status elk_uri_acquire(const char *uri, const elk_open_options *options,
                           elk_engine **out_engine);

/* Visits the devices that `uri` can mean, in order of preference. Opens nothing. */
elk_status elk_uri_find(const char *uri, elk_device_visitor visit, void *user_data);

/* The driver of a device that has been found. */
const elk_driver *elk_uri_driver(const elk_device_info *info);

/* Keeps, of the failures to open one device after another, the one to report: the first, unless a
 * later one is easier to mend or is an interruption, which must also end the search. */
void elk_note_refusal(elk_error *refusal, elk_status status);

#endif
