/* What the files that parse a DWN1 package share. */
#ifndef ELK_FORMAT_DWN1_PARSER_H
#define ELK_FORMAT_DWN1_PARSER_H

#include "format/dwn1/package.h"
#include "format/flat/flatbuffer.h"

typedef struct elk_dwn1_parser {
    elk_region *memory;
    uint64_t work; /* so far, towards ELK_MAX_PACKAGE_WORK */
} elk_dwn1_parser;

#define elk_dwn1_invalid(...) elk_fail(ELK_INVALID_MODEL, __VA_ARGS__)

static inline elk_status elk_dwn1_spend(elk_dwn1_parser *parser, uint64_t work)
{
    if (work > ELK_MAX_PACKAGE_WORK - parser->work)
        return elk_dwn1_invalid("exceeds the limit of %d steps for reading a package",
                                ELK_MAX_PACKAGE_WORK);
    parser->work += work;
    return ELK_OK;
}

/* Spends the bytes and allocates them. */
elk_status elk_dwn1_allocate(elk_dwn1_parser *parser, size_t count, size_t size, void **out_memory);

/* A copy of `bytes` that is valid UTF-8. */
elk_status elk_dwn1_text(elk_dwn1_parser *parser, elk_bytes bytes, const char **out_text);

elk_status elk_dwn1_parse_layer(elk_dwn1_parser *parser, elk_table table, bool is_output,
                                elk_dwn1_layer *out_layer);

#endif
