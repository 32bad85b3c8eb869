/* Reduces a rectangle of pixels to one, in any type: the work of pooling and of reductions. */
#ifndef ELK_GRAPH_OPERATORS_REDUCE_REDUCER_H
#define ELK_GRAPH_OPERATORS_REDUCE_REDUCER_H

#include "graph/operators/numbers.h"

typedef enum elk_statistic {
    ELK_STATISTIC_SUM,
    ELK_STATISTIC_MEAN,         /* of integers, rounded toward zero */
    ELK_STATISTIC_ROUNDED_MEAN, /* of integers, rounded half away from zero */
    ELK_STATISTIC_MAX,
    ELK_STATISTIC_MIN,
    ELK_STATISTIC_PRODUCT,
    ELK_STATISTIC_ROOT_MEAN_SQUARE, /* only of floats */
    ELK_STATISTIC_RESCALED_SUM,     /* these two are only of quantized values */
    ELK_STATISTIC_RESCALED_PRODUCT,
} elk_statistic;

typedef struct elk_reducer {
    elk_statistic statistic;
    elk_dtype dtype;

    /* Only for the rescaled statistics. A product is scaled by `factor` once for each value. */
    int32_t input_zero_point, output_zero_point;
    elk_multiplier factor;
} elk_reducer;

/* Fails if a result of `pixels` values could overflow. */
elk_status elk_reducer_check(const elk_reducer *reducer, size_t pixels);

/* Writes one value for each of the area's channels. */
void elk_reduce(const elk_reducer *reducer, const elk_elementwise_kernels *kernels,
                const elk_area *area, const void *input, void *output);

#endif
