/* The part of a URI that picks one Edge TPU. */
#ifndef ELK_EDGETPU_ADDRESS_H
#define ELK_EDGETPU_ADDRESS_H

#include <stdlib.h>
#include <string.h>

/* The N of "usb:N", or -1 if `address` is anything but one to nine digits. */
static inline long elk_address_number(const char *address)
{
    const size_t digits = strspn(address, "0123456789");
    return digits > 0 && digits <= 9 && !address[digits] ? strtol(address, NULL, 10) : -1;
}

#endif
