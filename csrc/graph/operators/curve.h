/* Functions of an int16 as tables with linear interpolation, as the reference computes them. */
#ifndef ELK_GRAPH_OPERATORS_CURVE_H
#define ELK_GRAPH_OPERATORS_CURVE_H

#include "graph/operators/numbers.h"

enum { ELK_CURVE_SEGMENTS = 512, ELK_SIGMOID_KNOTS = 256 };

typedef struct elk_curve {
    int16_t knots[ELK_CURVE_SEGMENTS + 1];
} elk_curve;

/* Reals are scale * (value - zero point), and the output's zero point is 0. */
typedef struct elk_curve_source {
    double (*function)(const void *context, double x);
    const void *context;
    double input_scale, output_scale;
    int32_t input_zero_point;
    bool is_single; /* every step is rounded to float32 */
} elk_curve_source;

void elk_curve_fit(const elk_curve_source *source, elk_curve *out_curve);
int32_t elk_curve_at(const elk_curve *curve, int32_t value);

/* LOGISTIC and TANH have a curve of their own. Both give 15 fraction bits. */
typedef struct elk_sigmoid_curve {
    uint16_t knots[ELK_SIGMOID_KNOTS];
    int64_t multiplier;
    int shift;
} elk_sigmoid_curve;

void elk_sigmoid_curve_fit(float input_scale, elk_sigmoid_curve *out_curve);
int32_t elk_sigmoid_curve_at(const elk_sigmoid_curve *curve, elk_squash function, int32_t value);

#endif
