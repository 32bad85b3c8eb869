/* Which of the chip's parameter memory a package uses, as its instructions say.
 *
 * A cache token cannot tell: the segments of one model share a token, and yet each keeps its
 * weights from address 0. */
#ifndef ELK_FORMAT_ISA_FOOTPRINT_H
#define ELK_FORMAT_ISA_FOOTPRINT_H

#include "format/dwn1/package.h"
#include "format/isa/instruction.h"

/* A tile's wide memory is in rows of 256 bytes. Known programs use the first 2,080. */
enum { ELK_WIDE_ROWS = 2112 };

typedef struct elk_row_range {
    uint32_t first, end;
} elk_row_range;

typedef struct elk_footprint {
    bool known; /* if not, an instruction was not understood, and any row may be written */

    /* For each row, the set of tiles in which the caching program writes it. */
    uint16_t cached[ELK_WIDE_ROWS];

    uint32_t first_cached_row; /* 0 if none is */

    /* Where the main program has buffers, which it may write in every tile and in every run. Their
     * lengths are not decoded, so those above the cached rows count up to the end of the memory.
     * Those below, which only old compilers make, count up to the start of the last. */
    elk_row_range buffers_below, buffers_above;
} elk_footprint;

void elk_footprint_read(const elk_dwn1 *package, elk_footprint *out_footprint);

bool elk_footprint_has_buffer(const elk_footprint *footprint, uint32_t row);

/* Whether uploading or running either package may change what the other has cached. */
bool elk_footprints_collide(const elk_footprint *a, const elk_footprint *b);

#endif
