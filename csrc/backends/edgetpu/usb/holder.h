/* Finding out who holds a device. */
#ifndef ELK_USB_HOLDER_H
#define ELK_USB_HOLDER_H

#include "base/status.h"

/* ELK_DEVICE_BUSY, naming the process that has locked the file `path`. If none has, it names the
 * others that have it open for writing, since only they can have claimed it. */
elk_status elk_fail_naming_holder(const char *path);

#endif
