/* The transport to a real stick. */
#ifndef ELK_USB_LIBUSB_TRANSPORT_H
#define ELK_USB_LIBUSB_TRANSPORT_H

#include "backends/edgetpu/usb/transport.h"

/* For the connector that has a stick at `path` now. */
elk_status elk_libusb_transport_create(const char *path, elk_usb_transport **out_transport);

#endif
