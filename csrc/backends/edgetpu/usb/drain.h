/* Empties a stick's pipes after a run that was cut short. */
#ifndef ELK_USB_DRAIN_H
#define ELK_USB_DRAIN_H

#include "backends/edgetpu/usb/port.h"

/* Clears stalled endpoints, and reads outputs and events until no more come. Otherwise the next run
 * would take them for its own. Nothing may be pending, and nothing is afterwards. An interrupt
 * does not end it, since a close drains too. */
elk_status elk_usb_drain(elk_usb_port *port);

#endif
