/* Every accessor, on every value that can be reached in a FlexBuffer, stays inside its bytes. */
#include "format/flat/flexbuffer.h"
#include "target.h"

/* Values can contain themselves. */
enum { MOST_VISITS = 256 };

static void visit(elk_flex value, int *visits)
{
    if (!value.reader || ++*visits > MOST_VISITS) return;
    const elk_reader *reader = value.reader;
    elk_flex_integer(value, 0);
    elk_flex_real(value, 0);
    const elk_bytes bytes = elk_flex_bytes(value);
    if (bytes.data)
        CHECK(bytes.data >= reader->data && bytes.size <= reader->size &&
              (size_t)(bytes.data - reader->data) <= reader->size - bytes.size);
    visit(elk_flex_lookup(value, "4"), visits);
    visit(elk_flex_lookup(value, "max_detections"), visits);
    const size_t length = elk_flex_length(value);
    CHECK(length <= reader->size && !elk_flex_element(value, length).reader);
    for (size_t i = 0; i < length && *visits < MOST_VISITS; i++)
        visit(elk_flex_element(value, i), visits);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    elk_reader reader = {.data = data, .size = size};
    int visits = 0;
    visit(elk_flex_root(&reader), &visits);
    return 0;
}
