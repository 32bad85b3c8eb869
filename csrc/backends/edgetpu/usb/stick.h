/* Where a Coral USB Accelerator is plugged in. */
#ifndef ELK_USB_STICK_H
#define ELK_USB_STICK_H

#include "base/status.h"

#define ELK_USB_PATH_PREFIX "/sys/bus/usb/devices/"

/* Vendor << 16 | product. */
enum { ELK_USB_BOOTLOADER_ID = 0x1a6e089a, ELK_USB_FIRMWARE_ID = 0x18d19302 };

/* USB allows 127 devices on a bus, and seven tiers. */
enum { ELK_MAX_STICKS = 127, ELK_USB_TIERS = 7 };

/* A stick has no serial number. Only its port stays the same when it loads firmware. This names a
 * port as sysfs names the device in it: the prefix, and then BUS-PORT.PORT... */
typedef struct elk_usb_path {
    char text[sizeof ELK_USB_PATH_PREFIX + (1 + ELK_USB_TIERS) * sizeof "255"];
} elk_usb_path;

static inline bool elk_usb_is_coral(uint32_t id)
{
    return id == ELK_USB_BOOTLOADER_ID || id == ELK_USB_FIRMWARE_ID;
}

#endif
