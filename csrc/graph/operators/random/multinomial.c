/* MULTINOMIAL: for each row of logits, draws classes with the probabilities of its softmax. */
#include <float.h>
#include <math.h>

#include "graph/operators/random/generator.h"
#include "graph/operators/random/random.h"

enum { INPUT_SAMPLES = 1, MAX_CLASSES = 1 << 26 };

/* TensorFlow moves its generator on by this much for each sample, with a row's samples rounded up
 * to a multiple of four, although a sample takes only half a block. */
enum { BLOCKS_SKIPPED_PER_SAMPLE = 512 };

/* Doubles from 0 up to but not including 1, which run on from one row to the next. */
typedef struct fractions {
    elk_draw draw;
    size_t words_left, used;
    uint32_t words[ELK_DRAW_WORDS];
} fractions;

static double next_fraction(fractions *from)
{
    if (from->used % ELK_DRAW_WORDS == 0) {
        const size_t count = elk_min_size(from->words_left, ELK_DRAW_WORDS);
        elk_draw_words(&from->draw, from->words, count);
        from->words_left -= count;
        from->used = 0;
    }
    const uint32_t *pair = from->words + from->used;
    from->used += 2;
    return (double)((uint64_t)(pair[0] & 0xfffff) << 32 | pair[1]) * 0x1p-52;
}

/* A logit that is not finite has no weight. */
static void accumulate_weights(const float *logits, size_t classes, double *totals)
{
    float largest = -FLT_MAX;
    for (size_t i = 0; i < classes; i++)
        if (logits[i] > largest && isfinite(logits[i])) largest = logits[i];
    double total = 0;
    for (size_t i = 0; i < classes; i++) {
        if (isfinite(logits[i])) total += exp((double)logits[i] - largest);
        totals[i] = total;
    }
}

/* The first class whose total is above `target`. That is `classes` if none has any weight. */
static size_t find_class(const double *totals, size_t classes, double target)
{
    size_t low = 0;
    for (size_t left = classes; left > 1; left -= left / 2)
        low += totals[low + left / 2 - 1] <= target ? left / 2 : 0;
    return low + (totals[low] <= target);
}

static void sample(const elk_array *logits, const elk_draw *draw, double *totals,
                   const elk_array *output)
{
    const size_t rows = (size_t)output->shape.dims[0], samples = (size_t)output->shape.dims[1];
    const size_t classes = (size_t)logits->shape.dims[1];
    fractions source = {.draw = *draw, .words_left = 2 * rows * samples};
    for (size_t row = 0; row < rows; row++) {
        accumulate_weights((const float *)logits->data + row * classes, classes, totals);
        for (size_t i = row * samples; i < (row + 1) * samples; i++) {
            const size_t found =
                find_class(totals, classes, next_fraction(&source) * totals[classes - 1]);
            if (output->dtype == ELK_INT32)
                ((int32_t *)output->data)[i] = (int32_t)found;
            else
                ((int64_t *)output->data)[i] = (int64_t)found;
        }
    }
}

static elk_status expect_operands(const elk_array *logits, const elk_array *samples)
{
    if (logits->shape.rank != 2 || logits->shape.dims[1] == 0)
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "its logits have the shape %s, and must be rows of at least one class",
                        elk_shape_text(&logits->shape).text);
    ELK_SUPPORT(logits->shape.dims[1] <= MAX_CLASSES, "it has %d classes, and the limit is %d",
                logits->shape.dims[1], MAX_CLASSES);
    if (samples->bytes != sizeof(int32_t))
        return elk_fail(ELK_INVALID_ARGUMENT,
                        "its number of samples has the shape %s, and must be one value",
                        elk_shape_text(&samples->shape).text);
    return ELK_OK;
}

static elk_status perform_multinomial(elk_dynamic_step *step)
{
    const elk_array *logits = &step->inputs[0];
    ELK_TRY(expect_operands(logits, &step->inputs[INPUT_SAMPLES]));
    const int32_t rows = logits->shape.dims[0], classes = logits->shape.dims[1];
    const int32_t samples = *(const int32_t *)step->inputs[INPUT_SAMPLES].data;
    ELK_TRY(elk_generator_output(step, &(elk_shape){2, {rows, samples}}));
    if (step->outputs[0].bytes == 0) return ELK_OK;

    elk_draw draw;
    ELK_TRY(elk_generator_draw(
        step, (uint64_t)rows * elk_round_up((size_t)samples, 4) * BLOCKS_SKIPPED_PER_SAMPLE,
        &draw));
    elk_array totals = {0};
    ELK_TRY(elk_array_allocate(step->store, &totals, ELK_FLOAT64, &(elk_shape){1, {classes}}));
    sample(logits, &draw, (double *)totals.data, step->outputs);
    elk_array_release(step->store, &totals);
    return ELK_OK;
}

static elk_status create_multinomial(elk_step *step)
{
    ELK_TRY(elk_expect_type(step->inputs[INPUT_SAMPLES], ELK_TYPE(ELK_INT32)));
    return elk_generator_create(step, ELK_TYPES_INDEX);
}

const elk_operator_definition elk_multinomial_operator = {
    .code = ELK_OP_MULTINOMIAL,
    .create = create_multinomial,
    .perform = perform_multinomial,
    .min_inputs = 2,
    .types = ELK_TYPE(ELK_FLOAT32),
    .note = "gives int32 or int64; a seed makes the model stateful",
};
