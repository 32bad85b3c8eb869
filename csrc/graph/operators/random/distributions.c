/* RANDOM_UNIFORM and RANDOM_STANDARD_NORMAL, which turn random words into floats as TensorFlow
 * does. */
#include <math.h>
#include <string.h>

#include "graph/operators/random/generator.h"
#include "graph/operators/random/random.h"

/* Makes `count` values from as many words, rounded up to an even number. */
typedef void (*distribution)(const uint32_t *words, float *values, size_t count);

/* From 0 up to but not including 1. */
static float fraction(uint32_t word)
{
    return (float)(int32_t)(word & 0x7fffff) * 0x1p-23f;
}

static void make_uniform(const uint32_t *words, float *values, size_t count)
{
    for (size_t i = 0; i < count; i++) values[i] = fraction(words[i]);
}

/* The Box-Muller transform, with a floor that keeps the logarithm finite. */
static void make_normal(const uint32_t *words, float *values, size_t count)
{
    for (size_t i = 0; i < count; i += 2) {
        const float share = fraction(words[i]);
        const float radius = sqrtf(-2 * logf(share < 1e-7f ? 1e-7f : share));
        const float angle = (float)(2 * M_PI * fraction(words[i + 1]));
        const float sine = sinf(angle), cosine = cosf(angle);
        values[i] = radius * sine;
        if (i + 1 < count) values[i + 1] = radius * cosine;
    }
}

static elk_status allocate_output(elk_dynamic_step *step)
{
    const elk_array *sizes = &step->inputs[0];
    if (sizes->shape.rank != 1 || sizes->shape.dims[0] > ELK_MAX_RANK)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "its input has the shape %s, and must be a list of at most %d sizes",
                        elk_shape_text(&sizes->shape).text, ELK_MAX_RANK);
    elk_shape shape = {.rank = sizes->shape.dims[0]};
    memcpy(shape.dims, sizes->data, sizes->bytes);
    return elk_generator_output(step, &shape);
}

static elk_status fill(elk_dynamic_step *step, distribution make)
{
    ELK_TRY(allocate_output(step));
    float *values = (float *)step->outputs[0].data;
    const size_t count = step->outputs[0].bytes / sizeof *values;
    elk_draw draw;
    ELK_TRY(elk_generator_draw(step, elk_divide_up(count, ELK_PHILOX_WORDS), &draw));
    for (size_t done = 0; done < count; done += ELK_DRAW_WORDS) {
        uint32_t words[ELK_DRAW_WORDS];
        const size_t part = elk_min_size(count - done, ELK_DRAW_WORDS);
        elk_draw_words(&draw, words, elk_round_up(part, 2));
        make(words, values + done, part);
    }
    return ELK_OK;
}

static elk_status perform_uniform(elk_dynamic_step *step)
{
    return fill(step, make_uniform);
}

static elk_status perform_normal(elk_dynamic_step *step)
{
    return fill(step, make_normal);
}

static elk_status create_distribution(elk_step *step)
{
    return elk_generator_create(step, ELK_TYPE(ELK_FLOAT32));
}

#define DISTRIBUTION(operator_code, function)                                                      \
    {.code = (operator_code),                                                                      \
     .create = create_distribution,                                                                \
     .perform = (function),                                                                        \
     .min_inputs = 1,                                                                              \
     .types = ELK_TYPE(ELK_INT32),                                                                 \
     .note = "the shape; gives float32; a seed makes the model stateful"}

const elk_operator_definition elk_uniform_operator =
    DISTRIBUTION(ELK_OP_RANDOM_UNIFORM, perform_uniform);
const elk_operator_definition elk_normal_operator =
    DISTRIBUTION(ELK_OP_RANDOM_STANDARD_NORMAL, perform_normal);
