/* What Linux says of USB ports. None of this takes a device's lock, which the kernel holds for as
 * long as a reset lasts. */
#ifndef ELK_USB_SYSFS_H
#define ELK_USB_SYSFS_H

#include <limits.h>

#include "backends/edgetpu/usb/stick.h"

bool elk_usb_sysfs_exists(void);

/* In no order. Returns how many. */
size_t elk_usb_sysfs_list(elk_usb_path out_sticks[ELK_MAX_STICKS]);

bool elk_usb_sysfs_has_coral(const char *path);

/* Whether the kernel has been told not to use the device at `path`, as USBGuard does. */
bool elk_usb_sysfs_is_unauthorised(const char *path);

/* What all pending transfers of the machine may take up; SIZE_MAX if there is no known limit. */
size_t elk_usb_sysfs_transfer_memory(void);

/* A USB 3 connector is two ports on two buses, one for each speed. */
typedef struct elk_usb_connector {
    elk_usb_path peer;     /* the other port; empty if there is none */
    char folder[PATH_MAX]; /* in sysfs, and the same from either port; empty if unknown */
} elk_usb_connector;

/* Of the device that is at `path` now. */
void elk_usb_sysfs_find_connector(const char *path, elk_usb_connector *out_connector);

#endif
