/* Spreading a tensor's elements apart, and padding or cropping its edges. */
#ifndef ELK_GRAPH_OPERATORS_INDEXING_SPACING_H
#define ELK_GRAPH_OPERATORS_INDEXING_SPACING_H

#include "graph/operators/strided_copy.h"

/* Along one axis, index i moves to before + i * dilation. A negative edge crops. */
typedef struct elk_spacing {
    int32_t before, after;
    int64_t dilation; /* at most 2^31 */
} elk_spacing;

/* Gives the result's type and shape, and the copy that puts the input's elements in it. Its unit
 * is 0 if none is left. */
elk_status elk_space_out(const elk_tensor *input, const elk_spacing *spacings,
                         elk_tensor *out_spaced, elk_copy *out_copy);

#endif
