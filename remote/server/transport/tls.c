/* Sets up OpenSSL as HTTP/2 requires: TLS 1.2 or later, no renegotiation, and "h2" by ALPN. */
#include "server/transport/tls.h"

#include <openssl/err.h>

#include "server/support/text_files.h"

/* For TLS 1.2: those with forward secrecy and authenticated encryption. */
#define CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"

static int select_http2(SSL *session, const unsigned char **out_name, unsigned char *out_length,
                        const unsigned char *offered, unsigned offered_length, void *unused)
{
    static const unsigned char known[] = {2, 'h', '2'};
    (void)session;
    (void)unused;
    const int found = SSL_select_next_proto((unsigned char **)out_name, out_length, known,
                                            sizeof known, offered, offered_length);
    return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool set_protocol(SSL_CTX *context)
{
    static const unsigned char name[] = "elkhorn";
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, 64 << 10);
    SSL_CTX_set_alpn_select_cb(context, select_http2, NULL);
    /* Clients resume with tickets, which take no memory here. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return SSL_CTX_set_session_id_context(context, name, sizeof name) &&
           SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
           SSL_CTX_set_cipher_list(context, CIPHERS);
}

/* Passed for a passphrase, so that OpenSSL does not ask for one on the terminal. */
static char no_passphrase[] = "";

static X509 *read_certificate(BIO *pem)
{
    return PEM_read_bio_X509_AUX(pem, NULL, NULL, no_passphrase);
}

static bool use_chain(SSL_CTX *context, BIO *pem)
{
    X509 *own = read_certificate(pem);
    bool good = own && SSL_CTX_use_certificate(context, own);
    X509_free(own);
    while (good) {
        X509 *issuer = read_certificate(pem);
        if (!issuer) break;
        good = SSL_CTX_add1_chain_cert(context, issuer);
        X509_free(issuer);
    }
    return good;
}

static bool use_key(SSL_CTX *context, BIO *pem)
{
    EVP_PKEY *key = PEM_read_bio_PrivateKey(pem, NULL, NULL, no_passphrase);
    const bool good =
        key && SSL_CTX_use_PrivateKey(context, key) && SSL_CTX_check_private_key(context);
    EVP_PKEY_free(key);
    return good;
}

/* Only these certificates are trusted, and not the system's. Each is trusted by itself, so it may
 * be an intermediate authority's or one client's own. */
static bool require_client_certificates(SSL_CTX *context, BIO *pem)
{
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    X509_STORE *trusted = SSL_CTX_get_cert_store(context);
    X509_STORE_set_flags(trusted, X509_V_FLAG_PARTIAL_CHAIN);
    for (int count = 0;; count++) {
        X509 *authority = read_certificate(pem);
        if (!authority) return count > 0;
        const bool added =
            X509_STORE_add_cert(trusted, authority) && SSL_CTX_add_client_CA(context, authority);
        X509_free(authority);
        if (!added) return false;
    }
}

static bool apply_file(SSL_CTX *context, const char *path, bool (*apply)(SSL_CTX *, BIO *),
                       const char *wanted, struct problem *problem)
{
    elk_arena arena = {0};
    const char *text;
    bool good = read_text_file(path, &arena, &text, problem);
    if (good) {
        ERR_clear_error();
        BIO *pem = BIO_new_mem_buf(text, -1);
        good = pem && apply(context, pem);
        const char *reason = ERR_reason_error_string(ERR_peek_error());
        if (!good)
            (void)fail_invalid(problem, "the TLS files are unusable: '%s' must hold %s (%s)", path,
                               wanted, reason ? reason : "it does not");
        ERR_clear_error();
        BIO_free(pem);
    }
    elk_arena_free(&arena);
    return good;
}

bool tls_create_context(const struct options *options, SSL_CTX **out_context,
                        struct problem *problem)
{
    *out_context = NULL;
    if (!options->tls_cert) return true;
    SSL_CTX *context = *out_context = SSL_CTX_new(TLS_server_method());
    if (!context || !set_protocol(context))
        return fail(problem, ELK_INTERNAL, "OpenSSL cannot be set up for TLS 1.2 or later");
    return apply_file(context, options->tls_cert, use_chain, "a certificate chain in PEM",
                      problem) &&
           apply_file(context, options->tls_key, use_key,
                      "the certificate's key in PEM, with no passphrase", problem) &&
           (!options->tls_client_ca ||
            apply_file(context, options->tls_client_ca, require_client_certificates,
                       "certificates in PEM", problem));
}
