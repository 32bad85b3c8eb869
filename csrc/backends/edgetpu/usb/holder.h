/* Finding out who holds a device. */
#ifndef ELK_USB_HOLDER_H
#define ELK_USB_HOLDER_H

/* Another process that has the file `node` open, or 0 if none can be seen from here. */
long elk_find_holder(const char *node);

#endif
