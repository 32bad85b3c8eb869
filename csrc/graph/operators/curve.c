/* Functions of an int16 as tables with linear interpolation. Each knot is moved by half the error
 * in the middle of its segment, which evens the error out. */
#include "graph/operators/curve.h"

enum { SEGMENT_BITS = 7 };

/* The knots of the logistic function lie 1/24 apart, and a position between them has 9 bits. */
enum { KNOTS_PER_UNIT = 24, POSITION_BITS = 9 };

static double narrow(const elk_curve_source *source, double value)
{
    return source->is_single ? (float)value : value;
}

/* The function at `x`, in steps of the output. */
static double steps_at(const elk_curve_source *source, double x, double steps_per_unit)
{
    return narrow(source, source->function(source->context, narrow(source, x)) * steps_per_unit);
}

void elk_curve_fit(const elk_curve_source *source, elk_curve *out_curve)
{
    const elk_integer_range range = elk_range_of(ELK_INT16);
    const int32_t zero = source->input_zero_point;
    const double first = narrow(source, source->input_scale * (INT16_MIN - zero));
    const double last = narrow(source, source->input_scale * (INT16_MAX - zero));
    const double step = narrow(source, last - first) / ELK_CURVE_SEGMENTS;
    const double extent = narrow(source, source->output_scale * INT16_MAX) -
                          narrow(source, source->output_scale * INT16_MIN);
    const double density = narrow(source, (UINT16_MAX + 1) / narrow(source, extent));
    for (int i = 0; i < ELK_CURVE_SEGMENTS; i++) {
        const double x = narrow(source, first + narrow(source, i * step));
        const double here = round(steps_at(source, x, density));
        const double next = steps_at(source, first + narrow(source, (i + 1) * step), density);
        const double error =
            round(narrow(source, next + here) / 2) - round(steps_at(source, x + step / 2, density));
        const double shift = isfinite(error) ? round(narrow(source, error) / 2) : 0;
        out_curve->knots[i] = (int16_t)elk_truncate(narrow(source, here - shift), range);
    }
    out_curve->knots[ELK_CURVE_SEGMENTS] =
        (int16_t)elk_truncate(round(steps_at(source, last, density)), range);
}

int32_t elk_curve_at(const elk_curve *curve, int32_t value)
{
    const int16_t *knot = &curve->knots[(value - INT16_MIN) >> SEGMENT_BITS];
    const int32_t along = value & ((1 << SEGMENT_BITS) - 1);
    return knot[0] + (((knot[1] - knot[0]) * along + (1 << (SEGMENT_BITS - 1))) >> SEGMENT_BITS);
}

/* With 16 fraction bits. */
static double logistic_at_knot(double knot)
{
    return (UINT16_MAX + 1) / (1 + exp(-knot / KNOTS_PER_UNIT));
}

void elk_sigmoid_curve_fit(float input_scale, elk_sigmoid_curve *out_curve)
{
    for (int i = 0; i < ELK_SIGMOID_KNOTS - 1; i++) {
        const double here = logistic_at_knot(i), chord = (here + logistic_at_knot(i + 1)) / 2;
        out_curve->knots[i] = (uint16_t)round(here + (logistic_at_knot(i + 0.5) - chord) / 2);
    }
    out_curve->knots[ELK_SIGMOID_KNOTS - 1] = UINT16_MAX;

    double multiplier = (double)input_scale * (KNOTS_PER_UNIT << POSITION_BITS);
    out_curve->shift = 0;
    while (multiplier <= INT16_MAX / 2.0 && out_curve->shift < 31) {
        multiplier *= 2;
        out_curve->shift++;
    }
    out_curve->multiplier = elk_truncate(multiplier, elk_range_of(ELK_INT32));
}

int32_t elk_sigmoid_curve_at(const elk_sigmoid_curve *curve, elk_squash function, int32_t value)
{
    /* tanh(x) is 2 * logistic(2 * x) - 1. */
    const bool is_tanh = function == ELK_SQUASH_TANH;
    const int bits = POSITION_BITS - is_tanh, dropped = is_tanh ? bits : bits + 1;
    const int64_t x =
        (value * curve->multiplier + (INT64_C(1) << curve->shift) / 2) >> curve->shift;
    const int64_t index = llabs(x) >> bits, along = llabs(x) & ((1 << bits) - 1);
    int64_t height = (is_tanh ? UINT16_MAX : UINT16_MAX - 1) << bits;
    if (index < ELK_SIGMOID_KNOTS - 1) {
        const uint16_t *knot = &curve->knots[index];
        height = (knot[0] << bits) + along * (knot[1] - knot[0]);
    }
    const int64_t one = (UINT16_MAX + 1) << bits, result = x >= 0 ? height : one - height - 1;
    return (int32_t)((result - (is_tanh ? one / 2 : 0) + (1 << (dropped - 1))) >> dropped);
}
