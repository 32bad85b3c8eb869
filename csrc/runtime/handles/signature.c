/* minisign's key and signature files, verified with libsodium's Ed25519. */
#include "runtime/handles/signature.h"

#ifdef ELK_HAVE_SODIUM

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

enum { KEY_ID_BYTES = 8 };

typedef struct public_key {
    char algorithm[2];
    uint8_t id[KEY_ID_BYTES];
    uint8_t key[crypto_sign_PUBLICKEYBYTES];
} public_key;

typedef struct file_signature {
    char algorithm[2]; /* "ED" signs the file's BLAKE2b hash, the older "Ed" the file itself */
    uint8_t key_id[KEY_ID_BYTES];
    uint8_t signature[crypto_sign_BYTES];
} file_signature;

typedef struct line {
    const char *text;
    size_t length;
} line;

/* The next line that is not blank, without its ending; an empty one at the end of the text. */
static line next_line(const char **cursor)
{
    *cursor += strspn(*cursor, " \t\r\n");
    const line found = {*cursor, strcspn(*cursor, "\r\n")};
    *cursor += found.length;
    return found;
}

static bool remove_prefix(line *from, const char *prefix)
{
    const size_t length = strlen(prefix);
    if (from->length < length || memcmp(from->text, prefix, length) != 0) return false;
    *from = (line){from->text + length, from->length - length};
    return true;
}

/* Past the byte-order mark that an editor may have added, and the comment if there is one. */
static line first_data_line(const char **cursor)
{
    line first = next_line(cursor);
    remove_prefix(&first, "\xEF\xBB\xBF");
    return remove_prefix(&first, "untrusted comment:") ? next_line(cursor) : first;
}

static bool decode(line base64, void *out, size_t size)
{
    size_t decoded;
    return sodium_base642bin(out, size, base64.text, base64.length, " \t", &decoded, NULL,
                             sodium_base64_VARIANT_ORIGINAL) == 0 &&
           decoded == size;
}

static bool signs_data(const file_signature *signature, const public_key *key, const void *data,
                       size_t size)
{
    if (memcmp(signature->algorithm, "Ed", 2) == 0)
        return crypto_sign_verify_detached(signature->signature, data, size, key->key) == 0;
    uint8_t hash[crypto_generichash_BYTES_MAX];
    return memcmp(signature->algorithm, "ED", 2) == 0 &&
           crypto_generichash(hash, sizeof hash, data, size, NULL, 0) == 0 &&
           crypto_sign_verify_detached(signature->signature, hash, sizeof hash, key->key) == 0;
}

/* The second signature covers the first one and the trusted comment. */
static elk_status check_comment(const uint8_t *outer, const file_signature *signature, line comment,
                                const public_key *key)
{
    const size_t size = sizeof signature->signature + comment.length;
    uint8_t *message = malloc(size);
    if (!message) return elk_out_of_memory();
    memcpy(message, signature->signature, sizeof signature->signature);
    memcpy(message + sizeof signature->signature, comment.text, comment.length);
    const bool intact = crypto_sign_verify_detached(outer, message, size, key->key) == 0;
    free(message);
    return intact ? ELK_OK
                  : elk_fail(ELK_INVALID_MODEL, "the signature's trusted comment has been changed");
}

elk_status elk_verify_signature(const void *data, size_t size, const char *key_text,
                                const char *signature_text)
{
    if (sodium_init() < 0) return elk_fail(ELK_INTERNAL, "libsodium cannot start");
    public_key key;
    if (!key_text || !decode(first_data_line(&key_text), &key, sizeof key) ||
        memcmp(key.algorithm, "Ed", 2) != 0)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "the public key is not a minisign public key: give the content of the .pub "
                        "file, or its line that starts with RW");
    if (!signature_text)
        return elk_fail(ELK_INVALID_MODEL,
                        "a public key was given, and the model has no signature");

    file_signature signature;
    uint8_t outer[crypto_sign_BYTES];
    const line signature_line = first_data_line(&signature_text);
    line comment = next_line(&signature_text);
    if (!decode(signature_line, &signature, sizeof signature) ||
        !remove_prefix(&comment, "trusted comment: ") ||
        !decode(next_line(&signature_text), outer, sizeof outer))
        return elk_fail(ELK_INVALID_MODEL, "the signature is not a whole .minisig file");
    if (memcmp(signature.key_id, key.id, KEY_ID_BYTES) != 0)
        return elk_fail(ELK_INVALID_MODEL, "the signature was made with another key");
    if (!signs_data(&signature, &key, data, size))
        return elk_fail(ELK_INVALID_MODEL,
                        "the signature does not match: the model has changed since it was signed");
    return check_comment(outer, &signature, comment, &key);
}

#else

elk_status elk_verify_signature(const void *data, size_t size, const char *key_text,
                                const char *signature_text)
{
    (void)data, (void)size, (void)key_text, (void)signature_text;
    return elk_fail(ELK_UNSUPPORTED, "this build cannot check signatures: install libsodium-dev, "
                                     "and then install elkhorn again");
}

#endif
