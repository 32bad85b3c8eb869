/* STABLEHLO_RNG_BIT_GENERATOR: random bits from a state that the model passes in and gets back. The
 * state is a key, a counter, and for Philox perhaps the counter's upper half. */
#include "graph/operators/operands.h"
#include "graph/operators/parallel.h"
#include "graph/operators/random/random.h"
#include "kernels/kernels.h"

enum { FIELD_ALGORITHM = 0 };
enum { ALGORITHM_DEFAULT, ALGORITHM_PHILOX, ALGORITHM_THREEFRY };
enum { OUTPUT_STATE, OUTPUT_BITS };
enum { STATE_KEY, STATE_COUNTER, STATE_UPPER_COUNTER };
enum { WORK_OF_A_WORD = 16 };

typedef struct generation {
    elk_random_bits generate;
    size_t block_words, longest_state;
    elk_shape shape;                   /* of the bits, which only the file states */
    size_t state_count, words, blocks; /* set by `reshape` */
} generation;

static const char *generate_blocks(const elk_run *run, size_t first, size_t end, int worker)
{
    (void)worker;
    const generation *plan = run->parameters;
    const uint64_t *state = run->inputs[0];
    const bool has_upper = plan->state_count > STATE_UPPER_COUNTER;
    const elk_random_stream stream = {state[STATE_KEY], state[STATE_COUNTER] + first,
                                      state[has_upper ? STATE_UPPER_COUNTER : STATE_KEY]};
    const size_t start = first * plan->block_words;
    plan->generate(stream, (uint32_t *)run->outputs[OUTPUT_BITS] + start,
                   elk_min_size(end * plan->block_words, plan->words) - start);
    return NULL;
}

static elk_status run_generation(const elk_run *run)
{
    const generation *plan = run->parameters;
    uint64_t *next = run->outputs[OUTPUT_STATE];
    memcpy(next, run->inputs[0], plan->state_count * sizeof *next);
    next[STATE_COUNTER] += plan->blocks;
    return elk_parallel_for(run, plan->blocks, WORK_OF_A_WORD * plan->block_words, generate_blocks);
}

static elk_status create_generation(elk_step *step)
{
    ELK_REQUIRE(step->output_count == 2, "it has %zu outputs, and gives 2", step->output_count);
    ELK_TRY(elk_expect_output(step, OUTPUT_STATE, ELK_UINT64));
    const elk_tensor *bits = step->outputs[OUTPUT_BITS];
    ELK_TRY(elk_expect_type(bits, ELK_TYPES_INDEX | ELK_TYPE(ELK_UINT32) | ELK_TYPE(ELK_UINT64)));
    const int algorithm = elk_table_int8(step->options, FIELD_ALGORITHM, ALGORITHM_DEFAULT);
    ELK_SUPPORT(algorithm >= ALGORITHM_DEFAULT && algorithm <= ALGORITHM_THREEFRY,
                "its algorithm is number %d, and must be DEFAULT, PHILOX or THREEFRY", algorithm);
    const bool is_philox = algorithm != ALGORITHM_THREEFRY;
    const elk_signal_kernels *kernels = &step->kernels->signal;
    const generation plan = {.generate = is_philox ? kernels->philox : kernels->threefry,
                             .block_words = is_philox ? ELK_PHILOX_WORDS : ELK_THREEFRY_WORDS,
                             .longest_state = is_philox ? 3 : 2,
                             .shape = bits->shape};
    return elk_step_keep(step, &plan, sizeof plan);
}

static elk_status reshape_generation(elk_step *step)
{
    generation plan = *(const generation *)step->created;
    const elk_tensor *state = step->inputs[0], *bits = step->outputs[OUTPUT_BITS];
    ELK_TRY(elk_expect_rank(state, 1, 1));
    ELK_REQUIRE(state->count >= 2 && state->count <= plan.longest_state,
                "its state has %zu values, and must have 2, or 3 for Philox", state->count);
    ELK_TRY(elk_step_output(step, OUTPUT_STATE, ELK_UINT64, &state->shape));
    ELK_TRY(elk_step_output(step, OUTPUT_BITS, bits->dtype, &plan.shape));
    plan.state_count = state->count;
    plan.words = bits->bytes / sizeof(uint32_t);
    plan.blocks = elk_divide_up(plan.words, plan.block_words);
    step->other_work = (uint64_t)plan.words * WORK_OF_A_WORD;
    return elk_step_finish(step, run_generation, &plan, sizeof plan);
}

const elk_operator_definition elk_bit_generator_operator = {
    .code = ELK_OP_STABLEHLO_RNG_BIT_GENERATOR,
    .create = create_generation,
    .reshape = reshape_generation,
    .min_inputs = 1,
    .max_outputs = 2,
    .types = ELK_TYPE(ELK_UINT64),
    .note = "Philox or Threefry; gives 32-bit or 64-bit integers",
};
