/* The stick's firmware: finding the file, and loading it over DFU. */
#ifndef ELK_USB_FIRMWARE_H
#define ELK_USB_FIRMWARE_H

#include "backends/edgetpu/usb/transport.h"

/* DFU numbers its blocks with 16 bits; the stick's memory is far smaller than this. */
enum { ELK_MAX_FIRMWARE_BYTES = 1 << 18 };

/* Reads `path` if it is not NULL, else $ELKHORN_FIRMWARE, else the copy in the user's cache, and
 * gives ELK_FIRMWARE_MISSING if that is absent or damaged. Release the data with
 * elk_free_aligned(). */
elk_status elk_firmware_read(const char *path, uint8_t **out_data, size_t *out_size);

/* Loads `image` into a bootloader and reads it back. It starts at the next reset of the port. */
elk_status elk_dfu_load(elk_usb_transport *transport, size_t block_bytes, elk_bytes image);

/* Makes running firmware give way to the bootloader at the next reset of the port. */
elk_status elk_dfu_detach(elk_usb_transport *transport);

#endif
