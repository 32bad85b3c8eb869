/* Reading the options and the inputs of the custom decoders. */
#include "graph/operators/decoders/decoders.h"

#include <float.h>
#include <math.h>

enum { MAX_RESULTS = 1 << 16 };
#define MAX_COMPARISONS (UINT64_C(1) << 32)

elk_status elk_real_format_of(const elk_tensor *tensor, elk_real_format *out_format)
{
    ELK_TRY(elk_expect_type(tensor, ELK_TYPES_REAL));
    if (tensor->dtype != ELK_FLOAT32) ELK_TRY(elk_expect_scale(tensor));
    *out_format = (elk_real_format){tensor->dtype, tensor->scale, tensor->zero_point};
    return ELK_OK;
}

void elk_custom_options_open(elk_custom_options *options, const elk_operator *op)
{
    options->reader =
        (elk_reader){.data = op->custom_options.data, .size = op->custom_options.size};
    options->map = elk_flex_root(&options->reader);
}

static elk_status read_number(elk_custom_options *options, const char *key, double fallback,
                              double *out_value)
{
    *out_value = elk_flex_real(elk_flex_lookup(options->map, key), fallback);
    ELK_REQUIRE(!options->reader.damage, "its options are missing or damaged");
    ELK_REQUIRE(fabs(*out_value) <= FLT_MAX, "its option '%s' is missing or not a finite number",
                key);
    return ELK_OK;
}

elk_status elk_real_option(elk_custom_options *options, const char *key, double fallback,
                           float *out_value)
{
    double value;
    ELK_TRY(read_number(options, key, fallback, &value));
    *out_value = (float)value;
    return ELK_OK;
}

elk_status elk_count_option(elk_custom_options *options, const char *key, double fallback,
                            size_t *out_value)
{
    double value;
    ELK_TRY(read_number(options, key, fallback, &value));
    ELK_REQUIRE(value >= 1 && value <= INT32_MAX, "its option '%s' is %g, and must be from 1 to %d",
                key, value, INT32_MAX);
    *out_value = (size_t)value;
    return ELK_OK;
}

elk_status elk_count_comparisons(elk_step *step, size_t candidates, size_t results)
{
    ELK_SUPPORT(
        results <= MAX_RESULTS && (uint64_t)candidates * results <= MAX_COMPARISONS,
        "it picks %zu results from %zu candidates; the limits are %d results and %llu pairs",
        results, candidates, MAX_RESULTS, (unsigned long long)MAX_COMPARISONS);
    step->other_work += (uint64_t)candidates * results;
    return ELK_OK;
}

elk_status elk_expect_real_outputs(const elk_step *step, size_t count)
{
    ELK_REQUIRE(step->output_count == count, "it has %zu outputs, and gives %zu",
                step->output_count, count);
    for (size_t i = 0; i < count; i++) ELK_TRY(elk_expect_output(step, i, ELK_FLOAT32));
    return ELK_OK;
}

elk_status elk_real_outputs(elk_step *step, const elk_shape *shapes)
{
    for (size_t i = 0; i < step->output_count; i++)
        ELK_TRY(elk_step_output(step, i, ELK_FLOAT32, &shapes[i]));
    return ELK_OK;
}
