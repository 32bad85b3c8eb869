/* The Philox generator of one operator that draws from a distribution.
 *
 * With seeds, its position is a variable, so the model is stateful. Without them it takes a new key
 * from the system for each draw, and keeps nothing. Either way the operator must be dynamic, since
 * a planned one would become a constant if its inputs were. */
#ifndef ELK_GRAPH_OPERATORS_RANDOM_GENERATOR_H
#define ELK_GRAPH_OPERATORS_RANDOM_GENERATOR_H

#include "graph/dynamic_step.h"
#include "kernels/signal/signal.h"

/* Random words, to be taken in order. */
typedef struct elk_draw {
    elk_random_bits generate;
    elk_random_stream stream;
} elk_draw;

/* Words that a caller takes at a time, for a buffer on its stack. */
enum { ELK_DRAW_WORDS = 256 };

/* For `create`: checks that the one output has one of `types`, reads the seeds, and sets `created`.
 */
elk_status elk_generator_create(elk_step *step, uint32_t types);

/* For `perform`: allocates the output, whose shape is not yet checked. */
elk_status elk_generator_output(elk_dynamic_step *step, const elk_shape *shape);

/* For `perform`: starts a draw where the generator stands, and moves that on by `blocks`. */
elk_status elk_generator_draw(elk_dynamic_step *step, uint64_t blocks, elk_draw *out_draw);

/* Takes `count` words, and drops the rest of the last block. */
static inline void elk_draw_words(elk_draw *draw, uint32_t *words, size_t count)
{
    draw->generate(draw->stream, words, count);
    draw->stream.counter += elk_divide_up(count, ELK_PHILOX_WORDS);
}

#endif
