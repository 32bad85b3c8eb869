/* Storing known answers, and comparing results with them. */
#include "runtime/health/known_answer.h"

#include <math.h>
#include <string.h>

#include "format/string_copy.h"
#include "runtime/requests/operands.h"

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

static elk_status copy_string_bytes(elk_region *memory, const char *side,
                                    const elk_tensor_info *tensors, size_t count, void **buffers)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        if (tensors[i].dtype != ELK_STRING) continue;
        const size_t before = total;
        ELK_TRY(elk_check_strings(side, &tensors[i], buffers[i], tensors[i].element_count, &total));
        char *bytes = elk_region_allocate(memory, total - before, 1);
        if (!bytes) return elk_out_of_memory();
        elk_strings_move(buffers[i], tensors[i].element_count, bytes);
    }
    return ELK_OK;
}

static elk_status fill(elk_known_answer *answer, const elk_description *description,
                       const void *const *inputs, const void *const *outputs)
{
    const size_t input_count = description->summary.input_count;
    const size_t output_count = description->summary.output_count;
    elk_region *memory = &answer->memory;
    answer->inputs = copy_tensors(memory, description->inputs, input_count, inputs);
    answer->expected = copy_tensors(memory, description->outputs, output_count, outputs);
    answer->actual = copy_tensors(memory, description->outputs, output_count, NULL);
    if (!answer->inputs || !answer->expected || !answer->actual) return elk_out_of_memory();
    ELK_TRY(copy_string_bytes(memory, "input", description->inputs, input_count, answer->inputs));
    return copy_string_bytes(memory, "output", description->outputs, output_count,
                             answer->expected);
}

elk_status elk_known_answer_create(const elk_description *description, const void *const *inputs,
                                   const void *const *outputs, double tolerance,
                                   elk_known_answer **out_answer)
{
    elk_known_answer *answer = calloc(1, sizeof *answer);
    if (!answer) return elk_out_of_memory();
    answer->tolerance = tolerance;
    const elk_status status = fill(answer, description, inputs, outputs);
    if (status == ELK_OK)
        *out_answer = answer;
    else
        elk_known_answers_free(answer);
    return status;
}

void elk_known_answers_free(elk_known_answer *first)
{
    for (elk_known_answer *next; first; first = next) {
        next = first->next;
        elk_region_free(&first->memory);
        free(first);
    }
}

/* For a type laid out as IEEE 754's are, with a sign bit before the exponent and the fraction. */
static double small_float(unsigned bits, int exponent_bits, int fraction_bits, bool has_infinity)
{
    const unsigned one = 1U << fraction_bits, top = (1U << exponent_bits) - 1;
    const unsigned exponent = bits >> fraction_bits & top, fraction = bits & (one - 1);
    const int unit = 1 - (int)(top / 2) - fraction_bits;
    double magnitude =
        exponent ? ldexp(one + fraction, unit + (int)exponent - 1) : ldexp(fraction, unit);
    if (exponent == top && (has_infinity || fraction == one - 1))
        magnitude = fraction ? NAN : INFINITY;
    return bits >> (exponent_bits + fraction_bits) ? -magnitude : magnitude;
}

/* A complex element counts as two. */
static double number(elk_dtype dtype, const void *data, size_t index)
{
    switch (dtype) {
    case ELK_COMPLEX128:
    case ELK_FLOAT64: return ((const double *)data)[index];
    case ELK_COMPLEX64:
    case ELK_FLOAT32: return ((const float *)data)[index];
    case ELK_FLOAT16: return small_float(((const uint16_t *)data)[index], 5, 10, true);
    case ELK_BFLOAT16: return small_float(((const uint16_t *)data)[index], 8, 7, true);
    case ELK_FLOAT8_E4M3FN: return small_float(((const uint8_t *)data)[index], 4, 3, false);
    case ELK_FLOAT8_E5M2: return small_float(((const uint8_t *)data)[index], 5, 2, true);
    case ELK_INT64: return (double)((const int64_t *)data)[index];
    case ELK_INT32: return ((const int32_t *)data)[index];
    case ELK_INT16: return ((const int16_t *)data)[index];
    case ELK_INT8: return ((const int8_t *)data)[index];
    case ELK_UINT64: return (double)((const uint64_t *)data)[index];
    case ELK_UINT32: return ((const uint32_t *)data)[index];
    case ELK_UINT16: return ((const uint16_t *)data)[index];
    default: break;
    }
    return ((const uint8_t *)data)[index];
}

/* A double would lose the low bits of a 64-bit integer. */
static double distance(elk_dtype dtype, const void *first, const void *second, size_t index)
{
    if (dtype != ELK_INT64 && dtype != ELK_UINT64)
        return fabs(number(dtype, first, index) - number(dtype, second, index));
    const uint64_t bias = dtype == ELK_INT64 ? (uint64_t)1 << 63 : 0;
    const uint64_t a = ((const uint64_t *)first)[index] ^ bias;
    const uint64_t b = ((const uint64_t *)second)[index] ^ bias;
    return (double)(a > b ? a - b : b - a);
}

static elk_status compare_numbers(const elk_tensor_info *tensor, const void *actual,
                                  const void *expected, double tolerance)
{
    const elk_dtype dtype = tensor->dtype;
    const size_t parts = dtype == ELK_COMPLEX64 || dtype == ELK_COMPLEX128 ? 2 : 1;
    for (size_t at = 0; at < tensor->element_count * parts; at++) {
        if (distance(dtype, actual, expected, at) <= tolerance) continue;
        const double got = number(dtype, actual, at), wanted = number(dtype, expected, at);
        if ((isinf(got) && got == wanted) || (isnan(got) && isnan(wanted))) continue;
        const char *part = at % 2 ? "the imaginary part of " : "the real part of ";
        return elk_fail(ELK_DEVICE_FAULT,
                        "%selement %zu of output '%s' is %g, and the known answer is %g",
                        parts == 2 ? part : "", at / parts, tensor->name, got, wanted);
    }
    return ELK_OK;
}

static elk_status compare_strings(const elk_tensor_info *tensor, const elk_string *actual,
                                  const elk_string *expected)
{
    for (size_t at = 0; at < tensor->element_count; at++)
        if (actual[at].size != expected[at].size ||
            memcmp(actual[at].data, expected[at].data, actual[at].size) != 0)
            return elk_fail(ELK_DEVICE_FAULT, "string %zu of output '%s' is not the known answer",
                            at, tensor->name);
    return ELK_OK;
}

elk_status elk_known_answer_compare(const elk_known_answer *answer,
                                    const elk_description *description)
{
    for (size_t i = 0; i < description->summary.output_count; i++) {
        const elk_tensor_info *tensor = &description->outputs[i];
        const void *actual = answer->actual[i], *expected = answer->expected[i];
        ELK_TRY(tensor->dtype == ELK_STRING
                    ? compare_strings(tensor, actual, expected)
                    : compare_numbers(tensor, actual, expected, answer->tolerance));
    }
    return ELK_OK;
}
