/* Writes a tensor's raw contents, and reads strings from untrusted ones. */
#include "wire/contents.h"

#include <string.h>

#include "wire/tensors.h"

size_t elk_wire_contents_size(const elk_tensor_view *view)
{
    if (view->dtype != ELK_STRING) return elk_wire_view_bytes(view);
    const elk_string *strings = view->data;
    size_t size = 0;
    for (size_t i = 0, count = elk_wire_view_count(view); i < count; i++)
        size += ELK_WIRE_LENGTH_BYTES + strings[i].size;
    return size;
}

void elk_wire_write_contents(const elk_tensor_view *view, uint8_t *out_contents)
{
    if (view->dtype != ELK_STRING) {
        memcpy(out_contents, view->data, elk_wire_view_bytes(view));
        return;
    }
    const elk_string *strings = view->data;
    for (size_t i = 0, count = elk_wire_view_count(view); i < count; i++) {
        for (int byte = 0; byte < ELK_WIRE_LENGTH_BYTES; byte++)
            *out_contents++ = (uint8_t)(strings[i].size >> 8 * byte);
        if (strings[i].size) memcpy(out_contents, strings[i].data, strings[i].size);
        out_contents += strings[i].size;
    }
}

bool elk_wire_contents_may_fit(const elk_tensor_view *view, size_t size)
{
    if (view->dtype != ELK_STRING) return size == elk_wire_view_bytes(view);
    return elk_wire_view_count(view) <= size / ELK_WIRE_LENGTH_BYTES;
}

const char *elk_wire_read_strings(const elk_payload *contents, size_t count, elk_arena *arena,
                                  elk_string **out_strings)
{
    static const char too_few[] = "has fewer strings than its shape says";
    size_t left = contents->size;
    if (count > left / ELK_WIRE_LENGTH_BYTES) return too_few;
    uint8_t *next = elk_arena_allocate(arena, left, 1);
    elk_string *strings = elk_arena_allocate(arena, count, sizeof *strings);
    if (!next || !strings) return elk_wire_out_of_memory;
    elk_payload_copy(contents, next);

    for (size_t i = 0; i < count; i++) {
        if (left < ELK_WIRE_LENGTH_BYTES) return too_few;
        left -= ELK_WIRE_LENGTH_BYTES;
        size_t size = 0;
        for (int byte = 0; byte < ELK_WIRE_LENGTH_BYTES; byte++)
            size |= (size_t)*next++ << 8 * byte;
        if (size > left) return "has a string whose length goes past the end";
        strings[i] = (elk_string){(const char *)next, size};
        next += size;
        left -= size;
    }
    *out_strings = strings;
    return left ? "has bytes after its last string" : NULL;
}
