/* Opens several devices at the same time, since a stick takes seconds to load its firmware. */
#ifndef ELK_BACKENDS_COMPOSITE_POOL_OPENER_H
#define ELK_BACKENDS_COMPOSITE_POOL_OPENER_H

#include "backends/composite/group.h"

/* For one thread. */
typedef struct elk_opener elk_opener;

/* `options` must outlive it. NULL if there is no memory. */
elk_opener *elk_opener_create(const elk_open_options *options);

/* Starts to open a device that is likely to be wanted. False if that would only repeat an open
 * that has been started. */
bool elk_opener_start(elk_opener *opener, const elk_device_info *info);

/* As elk_member_open(), with the outcome of an open that has been started, if one is left. */
elk_status elk_opener_take(elk_opener *opener, const elk_device_info *info,
                           elk_device **out_device);

/* Interrupts the opens that were not taken, and closes what they have opened. */
void elk_opener_destroy(elk_opener *opener);

#endif
