/* Connects to a stick and gets its firmware running, across resets and changes of USB id. */
#ifndef ELK_USB_PORT_H
#define ELK_USB_PORT_H

#include "backends/edgetpu/usb/transport.h"

/* How long a stick may take to come back after a reset or a firmware load, as in libedgetpu. */
#define ELK_USB_RETURN_LIMIT_NS (25 * ELK_SECOND)

typedef struct elk_usb_port {
    elk_usb_transport *transport;
    bool connected;
    bool stale;          /* the connection is of no more use, and must be made again */
    elk_usb_facts facts; /* while connected */
    bool reloads_firmware, download_failed;
    char *firmware_path; /* or NULL */
    uint8_t *firmware;   /* once read */
    size_t firmware_bytes;
    uint8_t discarded[32 * ELK_USB_SUPER_PACKET]; /* for reads whose data nobody wants */
} elk_usb_port;

/* Takes `transport` over; close even on failure. */
elk_status elk_usb_port_init(elk_usb_port *port, elk_usb_transport *transport,
                             const elk_open_options *options);
void elk_usb_port_close(elk_usb_port *port);

/* Claims the stick, and only then resets it. */
elk_status elk_usb_port_connect(elk_usb_port *port);

/* As `reconnect` of bus.h. It resets the port only to start firmware that it has loaded, and then
 * sets `*out_is_fresh`. */
elk_status elk_usb_port_reconnect(elk_usb_port *port, bool *out_is_fresh);

/* Resets the port, and waits until the stick answers again. A stick that is stuck in a run, or that
 * does not answer, leaves the bus instead until it is replugged. */
elk_status elk_usb_port_reset(elk_usb_port *port);

/* Whether the firmware, or the bootloader, answers a request that changes nothing. */
elk_usb_result elk_usb_port_probe(elk_usb_port *port, int tries);

/* Leaves no transfer pending. */
void elk_usb_port_cancel_all(elk_usb_port *port);

#endif
