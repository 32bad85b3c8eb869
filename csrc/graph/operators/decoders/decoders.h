/* The operators, custom or built in, that decode a network's last layers, and what they share. */
#ifndef ELK_GRAPH_OPERATORS_DECODERS_H
#define ELK_GRAPH_OPERATORS_DECODERS_H

#include "format/flat/flexbuffer.h"
#include "graph/operators/operands.h"

extern const elk_operator_definition elk_detection_operator, elk_posenet_operator,
    elk_suppression_operator, elk_soft_suppression_operator;

#define ELK_TYPES_REAL (ELK_TYPES_8_BIT | ELK_TYPE(ELK_FLOAT32))

/* How a tensor's elements stand for real numbers. */
typedef struct elk_real_format {
    elk_dtype dtype;
    float scale;
    int32_t zero_point;
} elk_real_format;

elk_status elk_real_format_of(const elk_tensor *tensor, elk_real_format *out_format);

static inline float elk_real_at(elk_real_format format, const void *data, size_t index)
{
    if (format.dtype == ELK_FLOAT32) return ((const float *)data)[index];
    const int value =
        format.dtype == ELK_INT8 ? ((const int8_t *)data)[index] : ((const uint8_t *)data)[index];
    return (float)(value - format.zero_point) * format.scale;
}

/* The FlexBuffers map of a custom operator. Refers to itself, so it is never copied. */
typedef struct elk_custom_options {
    elk_reader reader;
    elk_flex map;
} elk_custom_options;

void elk_custom_options_open(elk_custom_options *options, const elk_operator *op);

/* A `fallback` of NAN makes the option required. The value must be finite. */
elk_status elk_real_option(elk_custom_options *options, const char *key, double fallback,
                           float *out_value);

/* The same for a positive integer. */
elk_status elk_count_option(elk_custom_options *options, const char *key, double fallback,
                            size_t *out_value);

/* Bounds the time of a decoder, which may compare each candidate with each result. */
elk_status elk_count_comparisons(elk_step *step, size_t candidates, size_t results);

/* For `create`. Fails unless the step has exactly `count` outputs, all float32. */
elk_status elk_expect_real_outputs(const elk_step *step, size_t count);

/* For `reshape`: gives them their shapes. */
elk_status elk_real_outputs(elk_step *step, const elk_shape *shapes);

#endif
