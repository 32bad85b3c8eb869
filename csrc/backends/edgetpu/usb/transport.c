/* Turns USB results into errors, and retries control transfers, for every transport. */
#include "backends/edgetpu/usb/transport.h"

#include "base/interrupt.h"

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
    case ELK_USB_TAKEN:
        return elk_fail(ELK_DEVICE_FAULT, "another program reset it, or the system did on waking");
    case ELK_USB_INTERRUPTED: return elk_fail(ELK_CANCELLED, "it does not answer");
    case ELK_USB_FAILED: break;
    }
    return elk_fail(ELK_DEVICE_FAULT,
                    "a USB transfer failed. Check the cable and the power supply");
}

elk_usb_result elk_usb_try_control(elk_usb_transport *transport, elk_usb_setup setup, uint8_t *data,
                                   int tries, size_t *out_moved)
{
    for (;;) {
        const elk_usb_result result =
            transport->ops->control(transport, setup, data, CONTROL_TIMEOUT_NS, out_moved);
        if (result == ELK_USB_OK || result == ELK_USB_GONE || result == ELK_USB_TAKEN ||
            --tries == 0)
            return result;
        if (result == ELK_USB_TIMED_OUT && elk_check_interrupt() != ELK_OK)
            return ELK_USB_INTERRUPTED;
    }
}

elk_status elk_usb_control(elk_usb_transport *transport, elk_usb_setup setup, uint8_t *data,
                           size_t *out_moved)
{
    size_t moved = 0;
    ELK_TRY(
        elk_usb_status(elk_usb_try_control(transport, setup, data, ELK_USB_CONTROL_TRIES, &moved)));
    if (out_moved)
        *out_moved = moved;
    else if (moved != setup.length)
        return elk_fail(ELK_DEVICE_FAULT, "a control transfer moved %zu of %u bytes", moved,
                        setup.length);
    return ELK_OK;
}
