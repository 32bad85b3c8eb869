/* Finding and opening sticks with libusb, in a way that is safe beside fork(). */
#ifndef ELK_USB_LIBUSB_DEVICES_H
#define ELK_USB_LIBUSB_DEVICES_H

#include <libusb.h>

#include "backends/edgetpu/usb/stick.h"
#include "base/os/private_file.h"

/* Whether libusb's devices are Linux's. Another implementation of it may have devices of its own.
 */
bool elk_libusb_uses_sysfs(void);

/* Sorted by port. None if this machine has no USB. */
size_t elk_libusb_list(elk_usb_path out_sticks[ELK_MAX_STICKS]);

/* Each has a context of its own. So a stick's callbacks run only on the thread that is driving it,
 * and the list of devices is fresh even in a container that gets no hotplug events. */
typedef struct elk_libusb_connection {
    libusb_context *context;
    libusb_device_handle *handle;
    uint32_t id;
    char node[sizeof "/dev/bus/usb/255/255"];
    elk_private_file file; /* libusb's descriptor of the node, if it shows one */
} elk_libusb_connection;

/* Opens the Coral at `path`, and claims nothing. Close `connection` even after a failure. */
elk_status elk_libusb_open(const char *path, elk_libusb_connection *out_connection);
void elk_libusb_close(elk_libusb_connection *connection);

/* The cause and the cure of libusb's `error` in opening or claiming the stick at `path`. */
elk_status elk_libusb_explain_refusal(const elk_libusb_connection *connection, const char *path,
                                      int error);

#endif
