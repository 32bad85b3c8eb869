/* Getting hold of a stick with running firmware, through its resets and changes of id. */
#ifndef ELK_USB_PORT_H
#define ELK_USB_PORT_H

#include "backends/edgetpu/usb/transport.h"

typedef struct elk_usb_port {
    elk_usb_transport *transport;
    bool connected;
    elk_usb_facts facts; /* while connected */
    char *firmware_path; /* or NULL */
    uint8_t *firmware;   /* once read */
    size_t firmware_bytes;
} elk_usb_port;

/* Claims the stick, and only then resets it. Takes `transport` over; close even on failure. */
elk_status elk_usb_port_open(elk_usb_port *port, elk_usb_transport *transport,
                             const elk_open_options *options);
void elk_usb_port_close(elk_usb_port *port);

/* As `reconnect` of bus.h. */
elk_status elk_usb_port_reconnect(elk_usb_port *port);

/* Leaves no transfer pending. */
void elk_usb_port_cancel_all(elk_usb_port *port);

#endif
