/* What is the same over every USB transport: the meaning of results, and retries. */
#include "backends/edgetpu/usb/transport.h"

#include "base/clock.h"

enum { CONTROL_TRIES = 5 };
#define CONTROL_TIMEOUT_NS (400 * ELK_MILLISECOND)

elk_status elk_usb_status(elk_usb_result result)
{
    switch (result) {
    case ELK_USB_OK: return ELK_OK;
    case ELK_USB_GONE:
        return elk_fail(ELK_DEVICE_LOST, "it left the bus: it was unplugged or lost power");
    case ELK_USB_TIMED_OUT: return elk_fail(ELK_DEVICE_LOST, "it does not answer");
    case ELK_USB_STALLED: return elk_fail(ELK_DEVICE_FAULT, "a USB endpoint stalled");
    case ELK_USB_OVERFLOWED: return elk_fail(ELK_DEVICE_FAULT, "it sent too long a USB packet");
    case ELK_USB_NO_MEMORY:
        return elk_fail(ELK_DEVICE_FAULT, "the host has no memory left for USB transfers. Raise "
                                          "/sys/module/usbcore/parameters/usbfs_memory_mb");
    case ELK_USB_FAILED: break;
    }
    return elk_fail(ELK_DEVICE_FAULT,
                    "a USB transfer failed. Check the cable and the power supply");
}

elk_status elk_usb_control(elk_usb_transport *transport, elk_usb_setup setup, uint8_t *data,
                           size_t *out_moved)
{
    elk_usb_result result = ELK_USB_FAILED;
    size_t moved = 0;
    for (int i = 0; i < CONTROL_TRIES && result != ELK_USB_OK && result != ELK_USB_GONE; i++)
        result = transport->ops->control(transport, setup, data, CONTROL_TIMEOUT_NS, &moved);
    ELK_TRY(elk_usb_status(result));
    if (out_moved)
        *out_moved = moved;
    else if (moved != setup.length)
        return elk_fail(ELK_DEVICE_FAULT, "a control transfer moved %zu of %u bytes", moved,
                        setup.length);
    return ELK_OK;
}
