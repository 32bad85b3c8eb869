/* Steps that are a list of strided copies, all worked out in `reshape`. */
#ifndef ELK_GRAPH_OPERATORS_MOVES_H
#define ELK_GRAPH_OPERATORS_MOVES_H

#include "graph/operators/strided_copy.h"

/* In place of an input's number, as the source of a move. */
enum {
    ELK_FROM_ZERO = -1,   /* one element that is output 0's real zero */
    ELK_FROM_OUTPUT = -2, /* what earlier moves wrote to the same output */
};

typedef struct elk_moves elk_moves;

/* Starts a step of at most `capacity` moves, once its outputs have their shapes. */
elk_status elk_moves_begin(elk_step *step, size_t capacity, elk_moves **out_moves);

/* Gives ELK_FROM_ZERO another element, as elk_real_zero() would give it. */
void elk_moves_set_element(elk_moves *moves, int64_t element);

/* A copy of no bytes is dropped. A move from an input that is NULL at run time is skipped. */
void elk_moves_add(elk_moves *moves, int source, size_t output, elk_copy copy);

/* The same for dense rows of bytes, each of which is replaced by its entry in `table`. */
void elk_moves_add_lookup(elk_moves *moves, int source, elk_copy copy, const uint8_t *table);

/* Makes the step an alias instead, if it only copies all of input 0 unchanged. */
void elk_moves_finish(elk_step *step, elk_moves *moves);

/* All three, for a step that is one copy from input `source` to output 0. */
elk_status elk_single_move(elk_step *step, int source, elk_copy copy);

/* Finishes a step that fills output 0 with one element, given as for elk_real_zero(). */
elk_status elk_fill_output(elk_step *step, int64_t element);

/* The bytes from one index to the next along `axis`. */
static inline int64_t elk_stride(const elk_tensor *tensor, int axis)
{
    const elk_shape *shape = &tensor->shape;
    return (int64_t)(elk_shape_product(shape, axis + 1, shape->rank) *
                     elk_dtype_size(tensor->dtype));
}

/* Copies a box of the size `extent` between the first corners of two tensors of its rank. */
elk_copy elk_box_copy(const elk_tensor *from, const elk_tensor *to, const elk_shape *extent);

/* The same, repeating one element. */
elk_copy elk_box_fill(const elk_tensor *to, const elk_shape *extent);

/* The bytes of the element that stands for 0, least significant first. Any more are 0. */
int64_t elk_real_zero(const elk_tensor *tensor);

#endif
