/* REAL, IMAG and COMPLEX_ABS: one real number from each complex one. */
#include <math.h>

#include "graph/operators/parallel.h"
#include "graph/operators/signal/signal.h"

typedef struct extraction {
    elk_complex_part part;
    bool is_double;
    size_t count;
} extraction;

static const char *take_floats(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const extraction *plan = run->parameters;
    run->kernels->signal.take_part(plan->part, (const float *)run->inputs[0] + 2 * first,
                                   (float *)run->outputs[0] + first, end - first);
    return NULL;
}

static const char *take_doubles(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const extraction *plan = run->parameters;
    const double *input = run->inputs[0];
    double *output = run->outputs[0];
    const size_t offset = plan->part == ELK_PART_IMAGINARY;
    if (plan->part == ELK_PART_MAGNITUDE)
        for (size_t i = first; i < end; i++) output[i] = hypot(input[2 * i], input[2 * i + 1]);
    else
        for (size_t i = first; i < end; i++) output[i] = input[2 * i + offset];
    return NULL;
}

static elk_status run_extraction(const elk_run *run)
{
    const extraction *plan = run->parameters;
    return elk_parallel_for(run, plan->count, 1, plan->is_double ? take_doubles : take_floats);
}

static elk_dtype part_type(const elk_step *step)
{
    return step->inputs[0]->dtype == ELK_COMPLEX64 ? ELK_FLOAT32 : ELK_FLOAT64;
}

static elk_status create_extraction(elk_step *step)
{
    return elk_expect_output(step, 0, part_type(step));
}

static elk_status reshape_extraction(elk_step *step)
{
    const int32_t code = step->op->code;
    const extraction plan = {.part = code == ELK_OP_REAL   ? ELK_PART_REAL
                                     : code == ELK_OP_IMAG ? ELK_PART_IMAGINARY
                                                           : ELK_PART_MAGNITUDE,
                             .is_double = part_type(step) == ELK_FLOAT64,
                             .count = step->inputs[0]->count};
    ELK_TRY(elk_step_output(step, 0, part_type(step), &step->inputs[0]->shape));
    return elk_step_finish(step, run_extraction, &plan, sizeof plan);
}

#define EXTRACTION(operator_code)                                                                  \
    {.code = (operator_code),                                                                      \
     .create = create_extraction,                                                                  \
     .reshape = reshape_extraction,                                                                \
     .min_inputs = 1,                                                                              \
     .types = ELK_TYPES_COMPLEX,                                                                   \
     .accepts_empty = true}

const elk_operator_definition elk_real_operator = EXTRACTION(ELK_OP_REAL);
const elk_operator_definition elk_imaginary_operator = EXTRACTION(ELK_OP_IMAG);
const elk_operator_definition elk_complex_abs_operator = EXTRACTION(ELK_OP_COMPLEX_ABS);
