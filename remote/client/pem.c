/* Reads PEM with OpenSSL, as gRPC will. Given files that it cannot use, current gRPC reports
 * nothing, and lets every call wait until its deadline. */
#include "client/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "client/host.h"

/* Without one, OpenSSL would ask at the terminal. */
static char no_passphrase[] = "";

static X509 *read_certificate(const char *text)
{
    BIO *source = BIO_new_mem_buf(text, -1);
    X509 *certificate = source ? PEM_read_bio_X509_AUX(source, NULL, NULL, no_passphrase) : NULL;
    BIO_free(source);
    return certificate;
}

static bool is_certificate(const char *text)
{
    X509 *certificate = read_certificate(text);
    const bool readable = certificate != NULL;
    X509_free(certificate);
    return readable;
}

static bool is_pair(const char *certificate_text, const char *key_text)
{
    X509 *certificate = read_certificate(certificate_text);
    BIO *source = BIO_new_mem_buf(key_text, -1);
    EVP_PKEY *key = source ? PEM_read_bio_PrivateKey(source, NULL, NULL, no_passphrase) : NULL;
    const bool matches = certificate && key && X509_check_private_key(certificate, key) == 1;
    EVP_PKEY_free(key);
    BIO_free(source);
    X509_free(certificate);
    return matches;
}

elk_status elk_check_pem(const char *ca, const char *cert, const char *key)
{
    const bool has_authority = !ca || is_certificate(ca), has_pair = !cert || is_pair(cert, key);
    /* The host program may use OpenSSL on this thread too. */
    ERR_clear_error();
    if (!has_authority)
        return elk_fail(
            ELK_INVALID_ARGUMENT,
            "cannot set up TLS. Check that the PEM file of ca= or $ELKHORN_CA is whole");
    if (!has_pair)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "cannot set up TLS. Check that the PEM files are whole, and that key= "
                        "belongs to cert= and has no passphrase");
    return ELK_OK;
}
