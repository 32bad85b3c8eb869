/* The Coral sticks that libusb sees, and the transport to one of them. */
#ifndef ELK_USB_LIBUSB_TRANSPORT_H
#define ELK_USB_LIBUSB_TRANSPORT_H

#include "backends/edgetpu/usb/transport.h"

#define ELK_USB_PATH_PREFIX "/sys/bus/usb/devices/"

/* USB allows 127 devices on a bus, and seven tiers. */
enum { ELK_MAX_STICKS = 127, ELK_USB_TIERS = 7 };

/* A stick has no serial number. Its port is all that lasts when it loads firmware. */
typedef struct elk_usb_stick {
    uint8_t place[1 + ELK_USB_TIERS]; /* bus, ports, then zeros */
    char path[sizeof ELK_USB_PATH_PREFIX + (1 + ELK_USB_TIERS) * sizeof "255"]; /* as in sysfs */
} elk_usb_stick;

/* Sorted by place. None if this machine has no USB. */
size_t elk_libusb_list(elk_usb_stick out_sticks[ELK_MAX_STICKS]);

elk_status elk_libusb_transport_create(const char *path, elk_usb_transport **out_transport);

#endif
