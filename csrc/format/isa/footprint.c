/* Finding the rows of wide memory that a package's programs write. */
#include "format/isa/footprint.h"

/* Addresses count quarters of a row. */
enum { ADDRESS_BITS = 18, ADDRESSES_PER_ROW = 4 };

/* A ring receive has a start address, and then four nested loops that count rows, innermost first.
 * Each is a signed increment and its number of turns less one. Biases go to an address of their
 * own. Bits that no caching program sets select ways of addressing that are not understood. */
enum {
    RECEIVE_ADDRESS_AT = 60,
    LOOPS = 4,
    LOOPS_AT = 78,
    INCREMENT_BITS = 17,
    TURNS_BITS = 16,
    CIRCULAR_AT = 214,
    CIRCULAR_BITS = 29,
    GROUP_STRIDE_AT = 243,
    GROUP_STRIDE_BITS = 24,
    HAS_BIASES_AT = 267,
    BIAS_ADDRESS_AT = 268,
    MOST_BIAS_ROWS = 256,
};

enum { NARROW_TO_WIDE_ADDRESS_AT = 335 };

static int64_t row_at(const elk_instruction *instruction, unsigned first_bit)
{
    return elk_instruction_field(instruction, first_bit, ADDRESS_BITS) / ADDRESSES_PER_ROW;
}

static bool is_receive(const elk_instruction *instruction)
{
    return instruction->opcode == ELK_OP_RING_RECEIVE_0 ||
           instruction->opcode == ELK_OP_RING_RECEIVE_1;
}

/* These return false for an instruction whose writes cannot be told. */

static bool note_upload(elk_footprint *footprint, const elk_instruction *instruction)
{
    if (instruction->opcode >= ELK_OP_FENCE) return true;
    if (!is_receive(instruction) ||
        elk_instruction_field(instruction, CIRCULAR_AT, CIRCULAR_BITS) ||
        elk_instruction_field(instruction, GROUP_STRIDE_AT, GROUP_STRIDE_BITS))
        return false;

    const int64_t start = row_at(instruction, RECEIVE_ADDRESS_AT);
    int64_t first = start, last = start, inner_travel = 0;
    for (unsigned loop = 0; loop < LOOPS; loop++) {
        const unsigned at = LOOPS_AT + loop * (INCREMENT_BITS + TURNS_BITS);
        /* An increment applies from where the inner loops have left the address. */
        const int64_t stride =
            inner_travel + elk_instruction_signed_field(instruction, at, INCREMENT_BITS);
        const int64_t travel =
            stride * elk_instruction_field(instruction, at + INCREMENT_BITS, TURNS_BITS);
        *(travel < 0 ? &first : &last) += travel;
        if (first < 0 || last >= ELK_WIDE_ROWS) return false;
        inner_travel += travel;
    }
    /* The compiler puts the biases just below their weights. How their extent is encoded differs
     * between its versions, so all the rows between the two count. */
    if (elk_instruction_field(instruction, HAS_BIASES_AT, 1)) {
        const int64_t biases = row_at(instruction, BIAS_ADDRESS_AT);
        if (biases >= first || first - biases > MOST_BIAS_ROWS) return false;
        first = biases;
    }
    const uint16_t tiles = (uint16_t)elk_instruction_tiles(instruction);
    for (int64_t row = first; row <= last; row++) footprint->cached[row] |= tiles;
    return true;
}

static bool note_buffer(elk_footprint *footprint, const elk_instruction *instruction)
{
    if (!is_receive(instruction) && instruction->opcode != ELK_OP_NARROW_TO_WIDE) return true;
    const uint32_t row = (uint32_t)row_at(
        instruction, is_receive(instruction) ? RECEIVE_ADDRESS_AT : NARROW_TO_WIDE_ADDRESS_AT);
    if (row >= ELK_WIDE_ROWS) return false;
    const bool is_below = row < footprint->first_cached_row;
    elk_row_range *range = is_below ? &footprint->buffers_below : &footprint->buffers_above;
    if (range->end == 0 || row < range->first) range->first = row;
    if (row >= range->end) range->end = is_below ? row + 1 : ELK_WIDE_ROWS;
    return true;
}

/* Chunks can share their bytes, so a small file could otherwise take minutes to decode. */
enum { MOST_CODE_BYTES = 1 << 27, MOST_UPLOAD_CODE_BYTES = 1 << 20 };

static bool note_all(elk_footprint *footprint, const elk_executable *executable, size_t most_bytes,
                     bool (*note)(elk_footprint *, const elk_instruction *))
{
    for (size_t i = 0; executable && i < executable->chunk_count; i++) {
        elk_bytes code = executable->chunks[i].code;
        if (code.size > most_bytes) return false;
        most_bytes -= code.size;
        for (elk_instruction instruction; code.size > 0;)
            if (!elk_instruction_take(&code, &instruction) || !note(footprint, &instruction))
                return false;
    }
    return true;
}

void elk_footprint_read(const elk_dwn1 *package, elk_footprint *out_footprint)
{
    *out_footprint = (elk_footprint){0};
    if (!note_all(out_footprint, package->caching, MOST_UPLOAD_CODE_BYTES, note_upload)) return;
    for (uint32_t row = ELK_WIDE_ROWS; row-- > 0;)
        if (out_footprint->cached[row]) out_footprint->first_cached_row = row;
    out_footprint->known = note_all(out_footprint, package->main, MOST_CODE_BYTES, note_buffer);
}

static bool contains(elk_row_range range, uint32_t row)
{
    return row >= range.first && row < range.end;
}

bool elk_footprint_has_buffer(const elk_footprint *footprint, uint32_t row)
{
    return contains(footprint->buffers_below, row) || contains(footprint->buffers_above, row);
}

static bool overwrites(const elk_footprint *writer, const elk_footprint *other)
{
    for (uint32_t row = 0; row < ELK_WIDE_ROWS; row++) {
        const bool is_buffer = elk_footprint_has_buffer(writer, row);
        if (other->cached[row] & (is_buffer ? UINT16_MAX : writer->cached[row])) return true;
    }
    return false;
}

bool elk_footprints_collide(const elk_footprint *a, const elk_footprint *b)
{
    return !a->known || !b->known || overwrites(a, b) || overwrites(b, a);
}
