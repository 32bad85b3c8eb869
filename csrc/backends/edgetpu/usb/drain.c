/* Reading and discarding what an interrupted run has left in the stick. */
#include "backends/edgetpu/usb/drain.h"

#define QUIET_NS (50 * ELK_MILLISECOND)

/* A chip that is still sending after this long stops when its core is reset. */
#define LONGEST_DRAIN_NS ELK_SECOND

/* True if `read` has brought something, after which it is posted again. */
static bool repost_if_filled(elk_usb_transport *transport, elk_usb_transfer *read)
{
    if (read->pending || read->result != ELK_USB_OK) return false;
    read->moved = 0;
    const elk_usb_result result = transport->ops->submit(transport, read);
    if (result != ELK_USB_OK) read->result = result;
    return true;
}

elk_status elk_usb_drain(elk_usb_port *port)
{
    static const uint8_t endpoints[] = {ELK_USB_MESSAGES, ELK_USB_OUTPUTS, ELK_USB_EVENTS,
                                        ELK_USB_ALARMS};
    elk_usb_transport *transport = port->transport;
    for (size_t i = 0; i < ELK_COUNT_OF(endpoints); i++) {
        /* A stall that stays shows in the next run, and then the port is reset. */
        const elk_usb_result result = transport->ops->clear_halt(transport, endpoints[i]);
        if (result == ELK_USB_GONE || result == ELK_USB_TIMED_OUT) return elk_usb_status(result);
    }

    elk_usb_transfer outputs = {
        .endpoint = ELK_USB_OUTPUTS, .data = port->discarded, .length = sizeof port->discarded};
    elk_usb_transfer events = {
        .endpoint = ELK_USB_EVENTS, .data = port->discarded, .length = ELK_USB_EVENT_BYTES};
    const int64_t limit_ns = elk_deadline_in(LONGEST_DRAIN_NS);
    for (int64_t quiet_ns = limit_ns; elk_now_ns() < limit_ns;) {
        const bool had_outputs = repost_if_filled(transport, &outputs),
                   had_event = repost_if_filled(transport, &events);
        if (had_outputs || had_event) quiet_ns = elk_deadline_in(QUIET_NS);
        if (elk_now_ns() >= quiet_ns) break;
        transport->ops->poll(transport, quiet_ns);
    }
    elk_usb_port_cancel_all(port);
    return ELK_OK;
}
