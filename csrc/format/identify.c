/* Recognising the files that are most often mistaken for a model. */
#include "format/identify.h"

#include "base/memory.h"
#include "format/flat/flatbuffer.h"

enum { HEADER_BYTES = 8, TEXT_SAMPLE_BYTES = 256 };

#define CONVERT "convert it to .tflite with the LiteRT converter"
#define UNPACK "unpack it and pass the .tflite file inside"
#define WRONG_ORDER "an image, not a model: check the order of the arguments"
#define WEB_PAGE                                                                                   \
    "an HTML page, not a model: the download saved a web page. Use the site's \"Raw\" or "         \
    "\"Download\" link"

typedef struct signature {
    const char *start;
    const char *verdict;
} signature;

static const signature binary_signatures[] = {
    {"PK\3\4", "a zip archive (as .keras and PyTorch files also are): " UNPACK ", or " CONVERT},
    {"\x1f\x8b", "a gzip archive: " UNPACK},
    {"\375"
     "7zXZ",
     "an xz archive: " UNPACK},
    {"\x89HDF", "a Keras HDF5 model: " CONVERT},
    {"GGUF", "a GGUF model, which elkhorn does not run: pass a .tflite file"},
    {"\x93NUMPY", "a NumPy array, not a model: check the order of the arguments"},
    {"\x89PNG", WRONG_ORDER},
    {"\xff\xd8\xff", WRONG_ORDER},
    {"BM", WRONG_ORDER},
};

/* Matched in any case, after a byte order mark and white space. */
static const signature text_signatures[] = {
    {"version https://git-lfs",
     "a Git LFS pointer, not the model itself: run 'git lfs pull' where it was cloned"},
    {"/annex/objects/", "a git-annex pointer, not the model itself: run 'git annex get' on it"},
    {"<!doctype", WEB_PAGE},
    {"<html", WEB_PAGE},
    {"<head", WEB_PAGE},
    {"<!--", WEB_PAGE},
    {"<?xml", "an XML document, not a model: if it is a server's error, download the model again"},
};

static const char *match(elk_bytes file, const signature *signatures, size_t count,
                         int (*compare)(const char *, const char *, size_t))
{
    for (size_t i = 0; i < count; i++) {
        const size_t length = strlen(signatures[i].start);
        if (file.size >= length && !compare((const char *)file.data, signatures[i].start, length))
            return signatures[i].verdict;
    }
    return NULL;
}

/* As strncmp() with a pattern in lower case. Only ASCII letters have a case, in any locale. */
static int compare_in_any_case(const char *text, const char *pattern, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]) != pattern[i])
            return 1;
    return 0;
}

static bool is_space(uint8_t byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static elk_bytes skip_blank_start(elk_bytes text)
{
    static const uint8_t byte_order_mark[] = {0xef, 0xbb, 0xbf};
    size_t at = 0;
    if (text.size >= sizeof byte_order_mark &&
        !memcmp(text.data, byte_order_mark, sizeof byte_order_mark))
        at = sizeof byte_order_mark;
    while (at < text.size && is_space(text.data[at])) at++;
    return (elk_bytes){text.data + at, text.size - at};
}

static bool is_text(elk_bytes file)
{
    for (size_t i = 0; i < elk_min_size(file.size, TEXT_SAMPLE_BYTES); i++)
        if (file.data[i] < ' ' && !is_space(file.data[i])) return false;
    return true;
}

/* Both formats are protocol buffers that open with a small integer in field 1. */
static bool is_onnx_or_saved_model(elk_bytes file)
{
    enum { INTEGER_FIELD_1 = 0x08, HIGHEST_VERSION = 32, LENGTH_DELIMITED = 2, WIRE_TYPE = 7 };
    return file.data[0] == INTEGER_FIELD_1 && file.data[1] > 0 && file.data[1] < HIGHEST_VERSION &&
           (file.data[2] & WIRE_TYPE) == LENGTH_DELIMITED;
}

static const char *identify(elk_bytes file)
{
    const char *verdict = match(file, binary_signatures, ELK_COUNT_OF(binary_signatures), strncmp);
    if (!verdict)
        verdict = match(skip_blank_start(file), text_signatures, ELK_COUNT_OF(text_signatures),
                        compare_in_any_case);
    if (verdict) return verdict;
    if (file.size < HEADER_BYTES) return "truncated: download or copy it again";
    if (is_text(file)) return "text, not a model: open it to see what it says";
    if (is_onnx_or_saved_model(file)) return "an ONNX model or a TensorFlow SavedModel: " CONVERT;
    return "damaged, or not a .tflite model: bytes 4 to 7 are not \"TFL3\". Check the path, or "
           "download it again";
}

elk_status elk_expect_tflite(elk_bytes file)
{
    if (file.size == 0)
        return elk_fail(ELK_INVALID_MODEL, "the model file is empty: download or copy it again");
    if (elk_flatbuffer_has_identifier(file.data, file.size, "TFL3")) return ELK_OK;
    if (elk_flatbuffer_has_identifier(file.data, file.size, "DWN1"))
        return elk_fail(ELK_UNSUPPORTED,
                        "the file is a bare DWN1 package, which needs an Edge TPU: load it on one, "
                        "or use the .tflite file that it was compiled from");
    return elk_fail(ELK_INVALID_MODEL, "the model file (%zu bytes) is %s", file.size,
                    identify(file));
}
