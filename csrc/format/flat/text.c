/* Copying text, and replacing what is not printable UTF-8. */
#include "format/flat/text.h"

static bool is_printable(uint32_t code)
{
    const bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return !is_control && !is_surrogate && code <= 0x10ffff;
}

/* The length of the printable character that `text` begins with, or 0. */
static size_t character_length(const uint8_t *text, size_t size)
{
    static const uint32_t shortest_form[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (text[0] < 0x80) return is_printable(text[0]);
    if (text[0] < 0xc0 || text[0] >= 0xf8) return 0;
    const size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    if (length > size) return 0;
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    return code >= shortest_form[length] && is_printable(code) ? length : 0;
}

char *elk_text_copy(elk_region *region, elk_bytes text)
{
    char *copy = elk_region_string(region, (const char *)text.data, text.size);
    for (size_t at = 0; copy && at < text.size;) {
        const size_t length = character_length(text.data + at, text.size - at);
        if (length == 0) copy[at] = '?';
        at += elk_max_size(length, 1);
    }
    return copy;
}
