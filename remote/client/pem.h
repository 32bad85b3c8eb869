/* Whether TLS can be set up with given certificates and a key. */
#ifndef ELK_CLIENT_PEM_H
#define ELK_CLIENT_PEM_H

#include "elkhorn/elkhorn.h"

/* Each is a file's text, or NULL. `cert` and `key` go together. */
elk_status elk_check_pem(const char *ca, const char *cert, const char *key);

#endif
