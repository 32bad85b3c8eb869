/* Fits the curves that stand for functions of an int16, as the reference fits them. */
#ifndef ELK_GRAPH_OPERATORS_CURVE_H
#define ELK_GRAPH_OPERATORS_CURVE_H

#include "graph/operators/numbers.h"

/* Reals are scale * (value - zero point), and the output's zero point is 0. */
typedef struct elk_curve_source {
    double (*function)(const void *context, double x);
    const void *context;
    double input_scale, output_scale;
    int32_t input_zero_point;
    bool is_single; /* every step is rounded to float32 */
} elk_curve_source;

void elk_curve_fit(const elk_curve_source *source, elk_curve *out_curve);
void elk_sigmoid_curve_fit(elk_squash function, float input_scale, elk_sigmoid_curve *out_curve);

#endif
