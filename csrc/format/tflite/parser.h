/* What the parts of the .tflite parser share. Field ids are those of schema/tflite.fbs. */
#ifndef ELK_FORMAT_TFLITE_PARSER_H
#define ELK_FORMAT_TFLITE_PARSER_H

#include "format/tflite/model.h"

typedef struct elk_parser {
    elk_reader reader;
    elk_region *memory;

    /* The bytes that may still be copied out of the file. Many references can share one object, so
     * without a bound a small file could ask for any amount of memory and time. */
    uint64_t budget;

    elk_bytes *buffers;
    size_t buffer_count;
} elk_parser;

static inline elk_status elk_parser_spend(elk_parser *parser, uint64_t bytes)
{
    ELK_REQUIRE(bytes <= parser->budget, "it refers to the same data too many times");
    parser->budget -= bytes;
    return ELK_OK;
}

elk_status elk_parse_name(elk_parser *parser, elk_bytes text, const char **out_name);

/* `tensor` starts zeroed. */
elk_status elk_parse_tensor(elk_parser *parser, elk_table table, elk_tensor *tensor);

#endif
