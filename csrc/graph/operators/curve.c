/* Functions of an int16 as tables with linear interpolation. Each knot is moved by half the error
 * in the middle of its segment, which evens the error out. */
#include "graph/operators/curve.h"

/* The knots of the logistic function lie 1/24 apart. */
enum { KNOTS_PER_UNIT = 24 };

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
    int16_t knots[ELK_CURVE_SEGMENTS + 1];
    for (int i = 0; i < ELK_CURVE_SEGMENTS; i++) {
        const double x = narrow(source, first + narrow(source, i * step));
        const double here = round(steps_at(source, x, density));
        const double next = steps_at(source, first + narrow(source, (i + 1) * step), density);
        const double error =
            round(narrow(source, next + here) / 2) - round(steps_at(source, x + step / 2, density));
        const double shift = isfinite(error) ? round(narrow(source, error) / 2) : 0;
        knots[i] = (int16_t)elk_truncate(narrow(source, here - shift), range);
    }
    knots[ELK_CURVE_SEGMENTS] =
        (int16_t)elk_truncate(round(steps_at(source, last, density)), range);
    for (int i = 0; i < ELK_CURVE_SEGMENTS; i++)
        out_curve->segments[i] = elk_curve_segment(knots[i], knots[i + 1]);
}

/* With 16 fraction bits. */
static double logistic_at_knot(double knot)
{
    return (UINT16_MAX + 1) / (1 + exp(-knot / KNOTS_PER_UNIT));
}

static int32_t sigmoid_knot(int index)
{
    if (index == ELK_SIGMOID_SEGMENTS - 1) return UINT16_MAX;
    const double here = logistic_at_knot(index), chord = (here + logistic_at_knot(index + 1)) / 2;
    return (int32_t)round(here + (logistic_at_knot(index + 0.5) - chord) / 2);
}

void elk_sigmoid_curve_fit(elk_squash function, float input_scale, elk_sigmoid_curve *out_curve)
{
    enum { LENGTH = ELK_SIGMOID_SEGMENTS << ELK_SIGMOID_SEGMENT_BITS };
    out_curve->function = function;
    for (int i = 0; i < ELK_SIGMOID_SEGMENTS - 1; i++)
        out_curve->segments[i] = elk_curve_segment(sigmoid_knot(i), sigmoid_knot(i + 1));
    const int32_t top = function == ELK_SQUASH_TANH ? UINT16_MAX : UINT16_MAX - 1;
    out_curve->segments[ELK_SIGMOID_SEGMENTS - 1] = elk_curve_segment(top, top);

    double multiplier = (double)input_scale * (KNOTS_PER_UNIT << ELK_SIGMOID_SEGMENT_BITS);
    out_curve->shift = 0;
    while (multiplier <= INT16_MAX / 2.0 && out_curve->shift < 31) {
        multiplier *= 2;
        out_curve->shift++;
    }
    out_curve->multiplier = (int32_t)fmin(multiplier, LENGTH);
    out_curve->reach = multiplier > INT16_MAX ? LENGTH / out_curve->multiplier + 1 : -INT16_MIN;
}
