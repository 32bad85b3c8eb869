/* LOCAL_RESPONSE_NORMALIZATION: each value, scaled by the energy of the channels around it. */
#include <math.h>

#include "graph/operators/parallel.h"
#include "graph/operators/reduce/reduce.h"

enum { FIELD_RADIUS, FIELD_BIAS, FIELD_ALPHA, FIELD_BETA };

/* A power is about this much more work than an element of ADD. */
enum { RELATIVE_COST = 32 };

typedef struct response {
    size_t pixels, channels, radius;
    float bias, alpha, beta;
} response;

static const char *normalize_pixels(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const response *plan = run->parameters;
    for (size_t pixel = first; pixel < end; pixel++) {
        const float *input = (const float *)run->inputs[0] + pixel * plan->channels;
        float *output = (float *)run->outputs[0] + pixel * plan->channels;
        for (size_t channel = 0; channel < plan->channels; channel++) {
            const size_t stop = elk_min_size(channel + plan->radius + 1, plan->channels);
            float energy = 0;
            for (size_t i = channel - elk_min_size(channel, plan->radius); i < stop; i++)
                energy += input[i] * input[i];
            output[channel] = input[channel] * powf(plan->bias + plan->alpha * energy, -plan->beta);
        }
    }
    return NULL;
}

static elk_status run_response(const elk_run *run)
{
    const response *plan = run->parameters;
    return elk_parallel_for(run, plan->pixels, plan->channels * RELATIVE_COST, normalize_pixels);
}

static elk_status create_local_response(elk_step *step)
{
    const int32_t radius = elk_table_int32(step->options, FIELD_RADIUS, 0);
    ELK_REQUIRE(radius >= 0, "the radius is %d, and must not be negative", radius);
    ELK_TRY(elk_expect_type_kept(step, 0));
    const response plan = {.radius = (size_t)radius,
                           .bias = elk_table_float(step->options, FIELD_BIAS, 0),
                           .alpha = elk_table_float(step->options, FIELD_ALPHA, 0),
                           .beta = elk_table_float(step->options, FIELD_BETA, 0)};
    return elk_step_keep(step, &plan, sizeof plan);
}

static elk_status reshape_local_response(elk_step *step)
{
    const elk_tensor *input = step->inputs[0];
    ELK_TRY(elk_expect_rank(input, 4, 4));
    ELK_TRY(elk_step_output(step, 0, ELK_FLOAT32, &input->shape));
    response plan = *(const response *)step->created;
    plan.pixels = elk_shape_product(&input->shape, 0, 3);
    plan.channels = (size_t)input->shape.dims[3];
    step->other_work = (uint64_t)input->count * elk_min_size(2 * plan.radius + 1, plan.channels);
    return elk_step_finish(step, run_response, &plan, sizeof plan);
}

const elk_operator_definition elk_local_response_normalization_operator = {
    .code = ELK_OP_LOCAL_RESPONSE_NORMALIZATION,
    .create = create_local_response,
    .reshape = reshape_local_response,
    .min_inputs = 1,
    .types = ELK_TYPE(ELK_FLOAT32),
    .accepts_empty = true,
};
