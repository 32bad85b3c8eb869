/* A handle's token and certificates, from its options or else the environment. */
#ifndef ELK_CLIENT_CREDENTIALS_H
#define ELK_CLIENT_CREDENTIALS_H

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

#include "elkhorn/device.h"

/* The value of the authorization header, which the caller unrefs. Empty if there is no token. */
elk_status elk_read_authorization(const elk_open_options *options, grpc_slice *out_value);

/* Whether there is a token that must not leave this machine without TLS. */
bool elk_token_needs_protection(const elk_open_options *options);

/* For a connection that leaves this machine without TLS. Fails if it would expose the token. */
elk_status elk_check_unencrypted(const char *uri, const elk_open_options *options);

/* The caller releases them. */
elk_status elk_read_credentials(const elk_open_options *options, bool secure,
                                grpc_channel_credentials **out_credentials);

#endif
