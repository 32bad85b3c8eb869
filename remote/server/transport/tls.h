/* The server's TLS configuration. */
#ifndef ELK_SERVER_TRANSPORT_TLS_H
#define ELK_SERVER_TRANSPORT_TLS_H

#include <openssl/ssl.h>

#include "server/options.h"

/* From --tls-cert, --tls-key and --tls-client-ca; NULL without them. The caller releases it with
 * SSL_CTX_free(), even after a failure. */
bool tls_create_context(const struct options *options, SSL_CTX **out_context,
                        struct problem *problem);

#endif
