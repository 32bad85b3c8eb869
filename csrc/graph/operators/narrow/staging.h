/* Makes a row of inputs ready for a product with packed weights. */
#ifndef ELK_GRAPH_OPERATORS_NARROW_STAGING_H
#define ELK_GRAPH_OPERATORS_NARROW_STAGING_H

#include "graph/operators/narrow/packing.h"

/* How reals become integers. */
typedef enum elk_row_rounding {
    ELK_ROWS_ASYMMETRIC, /* to 8 bits, with a scale and a zero point for the row */
    ELK_ROWS_SYMMETRIC,  /* the same with no zero point */
    ELK_ROWS_4_BIT,      /* with a power of two as the scale of each ELK_INPUT_BLOCK values */
} elk_row_rounding;

enum { ELK_INPUT_BLOCK = 32 };

typedef struct elk_staging {
    const elk_narrow_weights *weights;
    elk_dtype dtype; /* float32, float16, or int8, which stays as it is */
    elk_row_rounding rounding;

    /* Only for ELK_ROWS_4_BIT. */
    float reach;      /* the most steps that a block's largest value may come to */
    bool is_centered; /* each weight stands for half a step more */
} elk_staging;

/* Where one row goes. It has no `row_terms` if it is int8. */
typedef struct elk_staged_row {
    int8_t *values;
    elk_block_terms *block_terms;
    elk_row_terms *row_terms;
} elk_staged_row;

static inline size_t elk_staged_length(const elk_narrow_format *format)
{
    return format->blocks * format->block_steps * elk_narrow_step_weights(format);
}

size_t elk_staging_scratch_bytes(const elk_staging *staging);

void elk_stage_row(const elk_staging *staging, const struct elk_kernels *kernels, const void *input,
                   void *scratch, const elk_staged_row *out);

#endif
