/* What the USB driver asks of Linux directly, without libusb: sysfs, and a stick's usbfs node.
 *
 * The sysfs functions never take the device's lock, which the kernel holds throughout a reset. */
#ifndef ELK_USB_LINUX_H
#define ELK_USB_LINUX_H

#include "backends/edgetpu/usb/stick.h"
#include "base/os/file.h"
#include "base/os/private_file.h"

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
    elk_usb_path peer;           /* the other port; empty if there is none */
    char folder[ELK_PATH_BYTES]; /* in sysfs, and the same from either port; empty if unknown */
} elk_usb_connector;

/* Of the device that is at `path` now. */
void elk_usb_sysfs_find_connector(const char *path, elk_usb_connector *out_connector);

/* Opens a folder, to lock it or to look inside. `out_folder` stays closed if that fails. */
void elk_usb_sysfs_open_folder(const char *path, elk_private_file *out_folder);

/* Whether the kernel has revoked the claim on the interface that has this open folder. */
bool elk_usb_sysfs_is_unbound(const elk_private_file *interface_folder);

/* Whether a device cgroup keeps this process from the node at `path`. */
bool elk_usbfs_is_denied_by_cgroup(const char *path);

/* Whether the device of an open node has left the bus. */
bool elk_usbfs_is_gone(const elk_private_file *node);

/* Waits until a transfer on the node has finished, or the device has left. False on a timeout. */
bool elk_usbfs_wait(const elk_private_file *node, int64_t timeout_ns);

/* Whether a descriptor that libusb polls for `events` is a node. Only those wait to be writable. */
bool elk_usbfs_is_node_event(short events);

#endif
