/* Keeps a read posted on the alarm endpoint, and handles alarms once no write is pending. */
#ifndef ELK_USB_ALARMS_H
#define ELK_USB_ALARMS_H

#include "backends/edgetpu/usb/transport.h"

typedef struct elk_usb_alarms {
    elk_tpu_bus *bus;
    elk_usb_transport *transport;
    elk_usb_transfer read;
    uint8_t bytes[ELK_USB_ALARM_BYTES];
    int64_t repost_ns; /* after the read has failed; else 0 */
    bool has_warned;
    uint32_t unhandled; /* elk_usb_alarm bits */
    int64_t arrived_ns; /* the first of those */
} elk_usb_alarms;

elk_status elk_usb_alarms_start(elk_usb_alarms *alarms, elk_tpu_bus *bus,
                                elk_usb_transport *transport);

/* Notes the alarms that have arrived. Fails only if the stick has gone. */
elk_status elk_usb_alarms_collect(elk_usb_alarms *alarms);

/* Handles them, through the chip's registers. No write may be pending: one that the chip cannot
 * take blocks the firmware, and every control request with it. */
elk_status elk_usb_alarms_handle(elk_usb_alarms *alarms);

/* When to stop waiting for writes that have stood still since `moved_ns`, because an alarm says
 * that the chip may have stopped. ELK_FOREVER if none does. */
int64_t elk_usb_alarms_deadline(const elk_usb_alarms *alarms, int64_t moved_ns);

#endif
