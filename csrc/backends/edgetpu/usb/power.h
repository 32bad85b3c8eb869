/* Controls a stick's power, clocks, alarms and temperature sensor. On PCIe, the kernel does this.
 */
#ifndef ELK_USB_POWER_H
#define ELK_USB_POWER_H

#include "backends/edgetpu/usb/protocol.h"

/* The chip sends outputs in pieces of at most `output_chunk_bytes`. */
elk_status elk_usb_power_up(elk_tpu_bus *bus, const elk_tpu_mode *mode, uint8_t event_mask,
                            size_t output_chunk_bytes);
elk_status elk_usb_power_down(elk_tpu_bus *bus);

/* Acknowledges a set of elk_usb_alarm bits. Fails for one that the chip cannot run on after. */
elk_status elk_usb_handle_alarms(elk_tpu_bus *bus, uint32_t alarms);

elk_status elk_usb_start_sensor(elk_tpu_bus *bus);

/* NaN if the sensor gives no reading. */
elk_status elk_usb_read_sensor(elk_tpu_bus *bus, double *out_celsius);

#endif
