/* Reads and checks secrets, and never quotes one. */
#include "client/credentials.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "client/host.h"
#include "client/pem.h"
#include "wire/protocol.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { MAX_PEM_BYTES = 4 << 20 };

typedef struct setting {
    const char *value;  /* NULL if there is none */
    const char *source; /* for messages */
} setting;

/* `variable` starts with its dollar sign. */
static setting choose(const char *option, const char *name, const char *variable)
{
    if (option) return (setting){option, name};
    const char *value = getenv(variable + 1);
    return (setting){value && *value ? value : NULL, variable};
}

static setting choose_token(const elk_open_options *options)
{
    return choose(options->token, "token=", "$ELKHORN_TOKEN");
}

bool elk_token_needs_protection(const elk_open_options *options)
{
    const char *allowed = getenv("ELKHORN_TOKEN_IN_CLEAR");
    return choose_token(options).value && !options->token_in_clear &&
           !(allowed && strcmp(allowed, "1") == 0);
}

elk_status elk_check_unencrypted(const char *uri, const elk_open_options *options)
{
    if (elk_token_needs_protection(options))
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "the token from %s would leave this machine unencrypted. Write grpcs:// "
                        "for TLS or, on a network that you trust, pass token_in_clear=True or set "
                        "ELKHORN_TOKEN_IN_CLEAR=1. The address is %s",
                        choose_token(options).source, uri);
    /* No error, since the variables may be meant for another server. */
    setting tls = choose(NULL, NULL, "$ELKHORN_CA");
    if (!tls.value) tls = choose(NULL, NULL, "$ELKHORN_CERT");
    if (tls.value)
        elk_host->log(ELK_LOG_WARNING, "%s is not encrypted, though %s is set: TLS needs grpcs://",
                      uri, tls.source);
    return ELK_OK;
}

elk_status elk_read_authorization(const elk_open_options *options, grpc_slice *out_value)
{
    const setting token = choose_token(options);
    *out_value = grpc_empty_slice();
    if (!token.value) return ELK_OK;

    /* It is often a file's content, which the server trims in the same way. */
    const char *text = token.value;
    if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK))) text += strlen(BYTE_ORDER_MARK);
    while (isspace((uint8_t)*text)) text++;
    size_t length = strlen(text), printable = 0;
    while (length && isspace((uint8_t)text[length - 1])) length--;
    while (text[printable] >= ' ' && text[printable] <= '~') printable++;
    if (length == 0 || length > ELK_MAX_TOKEN_BYTES || printable < length)
        return elk_fail(ELK_INVALID_ARGUMENT, "%s must be one line of 1 to %d ASCII characters",
                        token.source, ELK_MAX_TOKEN_BYTES);

    char value[sizeof ELK_BEARER_PREFIX + ELK_MAX_TOKEN_BYTES];
    snprintf(value, sizeof value, ELK_BEARER_PREFIX "%.*s", (int)length, text);
    *out_value = grpc_slice_from_copied_string(value);
    return ELK_OK;
}

typedef struct pem {
    uint8_t *file;
    const char *text; /* from its first block; NULL if no file was named */
} pem;

static elk_status read_pem(setting path, const char *label, pem *out_pem)
{
    if (!path.value) return ELK_OK;
    if (strstr(path.value, "-----BEGIN"))
        return elk_fail(ELK_INVALID_ARGUMENT, "%s takes a file's path, not its content",
                        path.source);
    size_t size;
    const elk_status status = elk_read_file(path.value, MAX_PEM_BYTES, &out_pem->file, &size);
    if (status != ELK_OK) return elk_fail(status, "%s: %s", path.source, elk_last_error());
    out_pem->text = strstr((const char *)out_pem->file, "-----BEGIN");
    if (out_pem->text && strstr(out_pem->text, label)) return ELK_OK;
    return elk_fail(ELK_INVALID_ARGUMENT, "%s: %s holds no %s in the PEM format", path.source,
                    path.value, label);
}

static elk_status read_tls(const elk_open_options *options,
                           grpc_channel_credentials **out_credentials)
{
    const setting cert_path = choose(options->cert, "cert=", "$ELKHORN_CERT");
    const setting key_path = choose(options->key, "key=", "$ELKHORN_KEY");
    if (!cert_path.value != !key_path.value)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "cert= and key= go together, as do $ELKHORN_CERT and $ELKHORN_KEY");
    pem ca = {0}, cert = {0}, key = {0};
    elk_status status = read_pem(choose(options->ca, "ca=", "$ELKHORN_CA"), "CERTIFICATE", &ca);
    if (status == ELK_OK) status = read_pem(cert_path, "CERTIFICATE", &cert);
    if (status == ELK_OK) status = read_pem(key_path, "PRIVATE KEY", &key);
    if (status == ELK_OK) status = elk_check_pem(ca.text, cert.text, key.text);
    if (status == ELK_OK) {
        grpc_ssl_pem_key_cert_pair own = {.private_key = key.text, .cert_chain = cert.text};
        *out_credentials =
            grpc_ssl_credentials_create_ex(ca.text, key.text ? &own : NULL, NULL, NULL);
    }
    elk_free_aligned(key.file);
    elk_free_aligned(cert.file);
    elk_free_aligned(ca.file);
    return status;
}

elk_status elk_read_credentials(const elk_open_options *options, bool secure,
                                grpc_channel_credentials **out_credentials)
{
    if (secure) return read_tls(options, out_credentials);
    if (options->ca || options->cert || options->key)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "ca=, cert= and key= are for TLS, which grpc:// does not use: "
                        "write grpcs://");
    *out_credentials = grpc_insecure_credentials_create();
    return ELK_OK;
}
