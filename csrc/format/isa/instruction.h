/* Splits an Edge TPU program into instructions, and reads their fields.
 *
 * A program is a run of little-endian 128-bit words. An instruction's opcode fixes its length. The
 * vendor documents none of this: it is what every compiled file that was examined agrees with. */
#ifndef ELK_FORMAT_ISA_INSTRUCTION_H
#define ELK_FORMAT_ISA_INSTRUCTION_H

#include "format/flat/reader.h"

enum { ELK_ISA_WORD_BYTES = 16, ELK_ISA_TILES = 16 };

/* Those that have names here. Opcodes below ELK_OP_FENCE run on tiles, and the rest on the scalar
 * core. */
typedef enum elk_opcode {
    ELK_OP_RING_RECEIVE_0 = 0x11, /* from the ring into wide memory */
    ELK_OP_RING_RECEIVE_1 = 0x12,
    ELK_OP_NARROW_TO_WIDE = 0x13,
    ELK_OP_FENCE = 0x1a,
} elk_opcode;

typedef struct elk_instruction {
    unsigned opcode;
    elk_bytes bytes;
} elk_instruction;

/* Takes the first instruction off `code`. False, with `code` unchanged, if it is empty, or starts
 * with an unknown opcode or with only part of an instruction. */
bool elk_instruction_take(elk_bytes *code, elk_instruction *out_instruction);

/* `width` bits, at most 32, from bit `first`. They lie within the instruction. */
uint32_t elk_instruction_field(const elk_instruction *instruction, unsigned first, unsigned width);
int32_t elk_instruction_signed_field(const elk_instruction *instruction, unsigned first,
                                     unsigned width);

/* Of an instruction that runs on tiles: bit N is set if tile N runs it. */
static inline uint32_t elk_instruction_tiles(const elk_instruction *instruction)
{
    return elk_instruction_field(instruction, 12, ELK_ISA_TILES);
}

#endif
