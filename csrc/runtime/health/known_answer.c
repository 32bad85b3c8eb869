/* Storing known answers, and comparing results with them. */
#include "runtime/health/known_answer.h"

#include <math.h>
#include <string.h>

/* One buffer for each tensor: a copy of `contents`, or zeros if that is NULL. */
static void **copy_tensors(elk_region *memory, const elk_tensor_info *tensors, size_t count,
                           const void *const *contents)
{
    void **buffers = elk_region_allocate(memory, count, sizeof *buffers);
    for (size_t i = 0; buffers && i < count; i++) {
        buffers[i] = elk_region_allocate(memory, tensors[i].bytes, 1);
        if (!buffers[i]) return NULL;
        if (contents && tensors[i].bytes) memcpy(buffers[i], contents[i], tensors[i].bytes);
    }
    return buffers;
}

elk_status elk_known_answer_create(const elk_description *description, const void *const *inputs,
                                   const void *const *outputs, double tolerance,
                                   elk_known_answer **out_answer)
{
    elk_known_answer *answer = calloc(1, sizeof *answer);
    if (!answer) return elk_out_of_memory();
    answer->tolerance = tolerance;
    const size_t output_count = description->summary.output_count;
    elk_region *memory = &answer->memory;
    answer->inputs =
        copy_tensors(memory, description->inputs, description->summary.input_count, inputs);
    answer->expected = copy_tensors(memory, description->outputs, output_count, outputs);
    answer->actual = copy_tensors(memory, description->outputs, output_count, NULL);
    if (!answer->inputs || !answer->expected || !answer->actual) {
        elk_known_answers_free(answer);
        return elk_out_of_memory();
    }
    *out_answer = answer;
    return ELK_OK;
}

void elk_known_answers_free(elk_known_answer *first)
{
    for (elk_known_answer *next; first; first = next) {
        next = first->next;
        elk_region_free(&first->memory);
        free(first);
    }
}

static double half_to_double(uint16_t bits)
{
    const int exponent = bits >> 10 & 0x1F, fraction = bits & 0x3FF;
    const double magnitude = exponent == 0x1F ? (fraction ? NAN : INFINITY)
                             : exponent       ? ldexp(0x400 + fraction, exponent - 25)
                                              : ldexp(fraction, -24);
    return bits >> 15 ? -magnitude : magnitude;
}

static double element(elk_dtype dtype, const void *data, size_t index)
{
    switch (dtype) {
    case ELK_FLOAT32: return ((const float *)data)[index];
    case ELK_FLOAT16: return half_to_double(((const uint16_t *)data)[index]);
    case ELK_INT64: return (double)((const int64_t *)data)[index];
    case ELK_INT32: return ((const int32_t *)data)[index];
    case ELK_INT16: return ((const int16_t *)data)[index];
    case ELK_INT8: return ((const int8_t *)data)[index];
    default: break;
    }
    return ((const uint8_t *)data)[index];
}

elk_status elk_known_answer_compare(const elk_known_answer *answer,
                                    const elk_description *description)
{
    for (size_t i = 0; i < description->summary.output_count; i++) {
        const elk_tensor_info *tensor = &description->outputs[i];
        for (size_t at = 0; at < tensor->element_count; at++) {
            const double got = element(tensor->dtype, answer->actual[i], at);
            const double wanted = element(tensor->dtype, answer->expected[i], at);
            if (got == wanted || fabs(got - wanted) <= answer->tolerance) continue;
            if (isnan(got) && isnan(wanted)) continue;
            return elk_fail(ELK_DEVICE_FAULT,
                            "element %zu of output '%s' is %g, and the known answer is %g", at,
                            tensor->name, got, wanted);
        }
    }
    return ELK_OK;
}
