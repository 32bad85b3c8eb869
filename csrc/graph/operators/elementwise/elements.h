/* Converts a run of elements from one type of number to another. */
#ifndef ELK_GRAPH_OPERATORS_ELEMENTWISE_ELEMENTS_H
#define ELK_GRAPH_OPERATORS_ELEMENTWISE_ELEMENTS_H

#include "graph/operators/numbers.h"

#define ELK_TYPES_CONVERTIBLE                                                                      \
    (ELK_TYPES_INTEGER | ELK_TYPES_REAL | ELK_TYPES_COMPLEX | ELK_TYPE(ELK_BOOL))

/* Integers wrap around. A real becomes an integer as in elk_truncate(), and a complex number gives
 * its real part. The input needs slack. It may be the output, if their elements are of one size. */
void elk_convert(const elk_elementwise_kernels *kernels, elk_dtype from, const void *input,
                 elk_dtype to, void *output, size_t count);

#endif
