/* FULLY_CONNECTED and BATCH_MATMUL, where the weights stay packed or have block-wise scales. Those
 * operators work out the shapes, and leave the rest to these. */
#ifndef ELK_GRAPH_OPERATORS_NARROW_PRODUCT_H
#define ELK_GRAPH_OPERATORS_NARROW_PRODUCT_H

#include "graph/operator.h"

typedef struct elk_narrow_plan elk_narrow_plan;

/* Whether the step is one for these functions. The answer is the same in `create` and `reshape`. */
bool elk_is_narrow_product(const elk_step *step);

/* The whole of `create`. The weights are stored column by column if `is_transposed`, and the
 * results get FULLY_CONNECTED's fused activation if `clamps`. */
elk_status elk_narrow_create(elk_step *step, bool is_transposed, bool clamps);

/* Plans the product of `rows` by one matrix, for an output that has its shape and elements. Fills
 * in the step but for `run`. */
elk_status elk_narrow_reshape(elk_step *step, size_t rows, const elk_narrow_plan **out_plan);

void elk_narrow_run(const elk_run *run, const elk_narrow_plan *plan, size_t matrix,
                    const void *input, void *output);

#endif
