/* The length of each opcode, and the reading of bit fields. */
#include "format/isa/instruction.h"

enum { OPCODE_AT = 6, OPCODE_BITS = 6 };

/* 0 for an opcode that no known program uses. */
static const uint8_t words_by_opcode[1 << OPCODE_BITS] = {
    [0x01] = 17, [0x02] = 17, [0x03] = 17, [0x05] = 17, /* tensor operations */
    [0x10] = 4,  [0x11] = 4,  [0x12] = 4,               /* the ring */
    [0x13] = 7,  [0x14] = 7,                            /* between narrow and wide memory */
    [0x15] = 6,  [0x16] = 6,  [0x17] = 6,  [0x18] = 6,  /* to a neighbouring tile */
    [0x19] = 13,                                        /* the activation spline */
    [0x1a] = 1,  [0x24] = 2,                            /* fences */
    [0x20] = 1,  [0x22] = 1,  [0x23] = 1,               /* scalar, branch, loop */
    [0x25] = 2,  [0x26] = 4,  [0x27] = 2,               /* pop, infeed, outfeed */
    [0x21] = 1,  [0x3e] = 1,  [0x3f] = 1,               /* halt, start, end */
};

uint32_t elk_instruction_field(const elk_instruction *instruction, unsigned first, unsigned width)
{
    uint64_t bits = 0;
    for (unsigned byte = (first + width + 7) / 8; byte-- > first / 8;)
        bits = bits << 8 | instruction->bytes.data[byte];
    return (uint32_t)(bits >> first % 8 & ((UINT64_C(1) << width) - 1));
}

int32_t elk_instruction_signed_field(const elk_instruction *instruction, unsigned first,
                                     unsigned width)
{
    const int64_t sign = INT64_C(1) << (width - 1);
    return (int32_t)((elk_instruction_field(instruction, first, width) ^ sign) - sign);
}

bool elk_instruction_take(elk_bytes *code, elk_instruction *out_instruction)
{
    if (code->size < ELK_ISA_WORD_BYTES) return false;
    const unsigned opcode =
        elk_instruction_field(&(elk_instruction){.bytes = *code}, OPCODE_AT, OPCODE_BITS);
    const size_t bytes = (size_t)words_by_opcode[opcode] * ELK_ISA_WORD_BYTES;
    if (bytes == 0 || bytes > code->size) return false;
    *out_instruction = (elk_instruction){opcode, {code->data, bytes}};
    *code = (elk_bytes){code->data + bytes, code->size - bytes};
    return true;
}
