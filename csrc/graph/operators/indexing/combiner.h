/* Combining values into others by addition, replacement and so on, in any type of number. */
#ifndef ELK_GRAPH_OPERATORS_INDEXING_COMBINER_H
#define ELK_GRAPH_OPERATORS_INDEXING_COMBINER_H

#include "graph/operators/numbers.h"
#include "graph/operators/strided_copy.h"

/* From ELK_COMBINE_ADD on, these are the schema's ReduceWindowFunction. */
typedef enum elk_combination {
    ELK_COMBINE_REPLACE,
    ELK_COMBINE_ADD, /* integers wrap around */
    ELK_COMBINE_MULTIPLY,
    ELK_COMBINE_MINIMUM, /* these two keep the target if either value is NaN */
    ELK_COMBINE_MAXIMUM,
    ELK_COMBINE_ALL,
    ELK_COMBINE_ANY,
} elk_combination;

#define ELK_TYPES_COMBINED                                                                         \
    (ELK_TYPES_INTEGER | (ELK_TYPES_REAL & ~ELK_TYPE(ELK_BFLOAT16)) | ELK_TYPE(ELK_BOOL))

/* Combines each element along `row` into its target, in order. Source and target do not overlap. */
typedef void (*elk_combine_function)(const void *from, void *to, const elk_copy_axis *row);

typedef struct elk_combiner {
    elk_combine_function function;
    size_t element_bytes;
} elk_combiner;

/* For one of ELK_TYPES_COMBINED. Scales play no part. */
elk_combiner elk_combiner_for(elk_dtype dtype, elk_combination combination);

/* For `create`: what the subgraph that an option names does with two values of input 0's type. */
elk_status elk_subgraph_combiner(elk_step *step, int option, elk_combiner *out_combiner);

static inline void elk_combine_dense(const elk_combiner *combiner, const void *from, void *to,
                                     size_t count)
{
    const ptrdiff_t stride = (ptrdiff_t)combiner->element_bytes;
    combiner->function(from, to, &(elk_copy_axis){count, stride, stride});
}

/* As elk_copy_run(), but combines. Along an axis whose target stride is 0, that is a reduction. */
void elk_combine_run(const elk_combiner *combiner, const elk_copy *loops, const void *from,
                     void *to);

#endif
